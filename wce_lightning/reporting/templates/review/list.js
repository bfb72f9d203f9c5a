// The entries in the order in which to read them, each with the reader's verdict.
const rows = entries.map((entry) => {
  const { finding, frame, isFirst } = entry;
  const score = finding.classes.find((one) => one.best_frame === frame).score.toFixed(3);
  const row = element("li", "", { role: "option", onclick: () => visit(entry) });
  row.dataset.part = isFirst ? "first" : "other";
  row.append(
    element("span"),
    element("small", joined(isFirst ? framesOf(finding) : `Frame ${frame}`, `score ${score}`)),
    element("small", isFirst ? joined(timesOf(finding), finding.section) : ""),
    element("small", doubtsAt(frame), { className: "doubt" }),
  );
  return row;
});

function statusOf(entry, verdict) {
  if (!verdict) return ["", ""];
  const where = verdict.frame === entry.frame ? "" : ` on frame ${verdict.frame}`;
  if (!verdict.lesions.length) return ["rejected", `: rejected${where}`];
  if (verdict.label === entry.label) return ["confirmed", `: confirmed${where}`];
  return ["relabelled", `: relabelled as ${verdict.lesions.join(" + ")}${where}`];
}

function drawList(decided) {
  for (const entry of entries) {
    const row = rows[entry.index];
    const [status, words] = statusOf(entry, decided.get(entry));
    const text = `${entry.number}${entry.isFirst ? "." : " Also"} ${inWords(entry.label)}${words}`;
    if (row.firstChild.textContent === text) continue;
    row.className = status;
    row.firstChild.textContent = text;
  }
  const open = findings.filter((finding) => isOpen(finding, decided)).length;
  byId("tally").textContent = findings.length ? `${findings.length - open} of ${findings.length} decided` : "No findings";
  byId("left").textContent = open ? `, ${open} left` : "";
  byId("added").replaceChildren(
    ...addedFrames(decided).map((frame) =>
      element("li", joined(`Added: ${inWords(labelOf(frame))}`, `frame ${frame}`), {
        className: "confirmed",
        onclick: () => visitMoment(frame),
      }),
    ),
  );
}

function drawLookedAt() {
  const words = `${seen.size.toLocaleString("en")} of ${counted(scan.frames_scored, "frame")} looked at`;
  byId("looked").textContent = byId("effort").textContent = words;
}

function markRow(entry) {
  const row = entry && rows[entry.index];
  const before = byId("list").querySelector("[aria-selected=true]");
  if (row === before) return;
  before?.setAttribute("aria-selected", false);
  row?.setAttribute("aria-selected", true);
  revealRow();
}

function revealRow() {
  const row = byId("list").querySelector("[aria-selected=true]");
  if (row) reveal(row);
}
