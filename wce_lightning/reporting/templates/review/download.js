// The labelled frames, as a manifest. Its paths are absolute, since a download lands in some other folder.
function scanFolder() {
  if (location.protocol !== "file:") return scan.folder; // a server's address says nothing of its disk
  const { host, pathname } = new URL(".", location.href);
  return (host && `//${host}`) + decodeURIComponent(pathname).replace(/^\/(?=[A-Za-z]:)/, "");
}

function download() {
  const frames = labelled().filter((frame) => stillOf.has(frame));
  const lacking = labelled().length - frames.length;
  const leftOut = lacking ? ` Left out, with no still in this scan: ${counted(lacking, "frame")}.` : "";
  if (!frames.length) return say(`There is no labelled frame to download.${leftOut}`, "warning");
  const folder = (byId("folder").value.trim() || scanFolder()).replace(/[\\/]$/, "");
  const cell = (value) => `"${String(value).replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = frames.map((frame) => [`${folder}/${stillFile(frame)}`, labelOf(frame), scan.recording, frame].map(cell));
  const file = new Blob(["\ufeff", ["path,label,video,frame", ...lines, ""].join("\n")], { type: "text/csv" });
  element("a", "", { href: URL.createObjectURL(file), download: `${scan.study}-review.csv` }).click();
  say(`Downloaded ${counted(frames.length, "labelled frame")}.${leftOut}`, lacking ? "warning" : "");
}
