const byId = (id) => document.getElementById(id);
const { findings } = scan;
const lesions = scan.classes.filter((name) => !scan.normal.includes(name)).slice(0, 9);
const storageKey = `wce-review-${scan.key}`;
// The label given to each best frame, and the reader's place.
let state = { labels: {}, current: 0 };
let shown = 0;

function element(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function stored(action) {
  try {
    action();
  } catch {
    byId("unsaved").hidden = false;
  }
}

function load() {
  stored(() => (state = JSON.parse(localStorage.getItem(storageKey)) ?? state));
}

function clock(seconds) {
  return seconds === null ? "" : `, at ${new Date(seconds * 1000).toISOString().slice(11, 21)}`;
}

function describe(index) {
  const { start, end, time, label, score, best_frame } = findings[index];
  const given = state.labels[best_frame];
  let status = given === label ? "confirmed" : "relabelled";
  if (given === undefined) status = "";
  if (scan.normal.includes(given)) status = "rejected";
  const outcome = status && `: ${status}${status === "relabelled" ? ` as ${given}` : ""}`;
  const span = start === end ? `Frame ${start}` : `Frames ${start} to ${end}`;
  rows[index].className = status;
  rows[index].replaceChildren(
    `${index + 1}. ${label}${outcome}`,
    element("small", `${span}${clock(time)}, score ${score.toFixed(3)}`),
  );
}

function drawTimeline() {
  const canvas = byId("timeline");
  const pen = canvas.getContext("2d");
  const { width, height } = canvas;
  const step = width / scan.bars.length;
  pen.clearRect(0, 0, width, height);
  if (findings.length) {
    const { start, end } = findings[state.current];
    pen.fillStyle = "#a9c8f2";
    pen.fillRect((start / scan.length) * width - 8, 0, ((end + 1 - start) / scan.length) * width + 16, height);
  }
  scan.bars.forEach((score, index) => {
    pen.fillStyle = score >= scan.threshold ? "#b5471f" : "#8792a0";
    pen.fillRect(index * step, height * (1 - 0.94 * score), step, height);
  });
  pen.fillStyle = "#56606b";
  pen.fillRect(0, height * (1 - 0.94 * scan.threshold), width, 1);
}

function showFrame(number) {
  const { stills, start, end, best_frame, label } = findings[state.current];
  shown = number;
  byId("large").src = stills[number];
  byId("heading").textContent = `Finding ${state.current + 1}: ${label}, frame ${number}`;
  byId("strip").replaceChildren(
    ...Object.keys(stills).map(Number).map((frame) => {
      const figure = element("figure", "", { onclick: () => showFrame(frame) });
      figure.classList.toggle("hit", start <= frame && frame <= end);
      figure.classList.toggle("shown", frame === number);
      figure.append(
        element("img", "", { src: stills[frame], alt: `Frame ${frame}` }),
        element("figcaption", frame === best_frame ? `${frame}, best` : frame),
      );
      return figure;
    }),
  );
}

function stepFrame(by) {
  const numbers = Object.keys(findings[state.current].stills).map(Number);
  showFrame(numbers[numbers.indexOf(shown) + by] ?? shown);
}

function select(index) {
  rows[state.current]?.setAttribute("aria-selected", false);
  state.current = Math.max(0, Math.min(findings.length - 1, index));
  rows[state.current].setAttribute("aria-selected", true);
  const [row, list] = [rows[state.current], byId("list")].map((node) => node.getBoundingClientRect());
  byId("list").scrollTop += Math.min(0, row.top - list.top) + Math.max(0, row.bottom - list.bottom);
  showFrame(findings[state.current].best_frame);
  drawTimeline();
  byId("tally").textContent = `${decided().length} of ${findings.length} decided`;
}

function move(index) {
  select(index);
  stored(() => localStorage.setItem(storageKey, JSON.stringify(state)));
}

function decide(label) {
  state.labels[findings[state.current].best_frame] = label;
  describe(state.current);
  move(state.current + (label === undefined ? 0 : 1));
}

function decided() {
  return findings.filter((finding) => state.labels[finding.best_frame] !== undefined);
}

// Whole paths where they are known, since a download lands in some other folder.
function filePath(still) {
  if (location.protocol !== "file:") return still;
  const { host, pathname } = new URL(still, location.href);
  return (host && `//${host}`) + decodeURIComponent(pathname).replace(/^\/(?=[A-Za-z]:)/, "");
}

function download() {
  const cell = (value) => `"${String(value).replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const lines = decided().map(({ stills, best_frame }) =>
    [filePath(stills[best_frame]), state.labels[best_frame], scan.study, best_frame].map(cell).join(","),
  );
  const file = new Blob(["\ufeff", ["path,label,video,frame", ...lines, ""].join("\n")], { type: "text/csv" });
  element("a", "", { href: URL.createObjectURL(file), download: `${scan.study}-review.csv` }).click();
}

const keys = {
  arrowdown: () => move(state.current + 1),
  arrowup: () => move(state.current - 1),
  arrowright: () => stepFrame(1),
  arrowleft: () => stepFrame(-1),
  home: () => move(0),
  end: () => move(findings.length - 1),
  c: () => decide(findings[state.current].label),
  x: () => decide(scan.normal[0]),
  u: () => decide(undefined),
  l: () => byId("other").focus(),
  d: download,
};
lesions.forEach((name, index) => {
  keys[index + 1] = () => decide(name);
  const button = element("button", "", { onclick: keys[index + 1] });
  button.append(element("kbd", index + 1), ` ${name}`);
  byId("other").before(button);
});
for (const [id, key] of Object.entries({ confirm: "c", reject: "x", undo: "u", download: "d" })) {
  byId(id).onclick = keys[key];
}

const rows = findings.map((_, index) => element("li", "", { role: "option", onclick: () => move(index) }));
load();
if (findings.length) {
  findings.forEach((_, index) => describe(index));
  byId("list").append(...rows);
  select(state.current);
  document.onkeydown = (event) => {
    const action = keys[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey || event.target === byId("other")) return;
    event.preventDefault();
    action();
  };
  byId("other").onkeydown = ({ key, target }) => {
    if (key === "Enter" && target.value.trim()) decide(target.value.trim());
    if (key === "Enter" || key === "Escape") {
      target.value = "";
      target.blur();
    }
  };
  byId("timeline").onclick = ({ offsetX, target }) => {
    const frame = (offsetX / target.clientWidth) * scan.length;
    const gaps = findings.map(({ start, end }) => Math.max(start - frame, frame - end - 1, 0));
    move(gaps.indexOf(Math.min(...gaps)));
  };
  // A second tab on this study must not write over what the first has decided.
  window.onstorage = ({ key }) => {
    if (key !== storageKey) return;
    const { current } = state;
    load();
    state.current = current;
    findings.forEach((_, index) => describe(index));
    select(current);
  };
} else {
  drawTimeline();
}
