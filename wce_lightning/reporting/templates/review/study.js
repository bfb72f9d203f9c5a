// The scan's frames, findings and times, and how they are put into words.
const { findings } = scan;
const roles = new Map(scan.roles);
const titles = new Map(scan.titles);
const titled = (name) => (titles.has(name) ? `${name} (${titles.get(name)})` : name);
const named = (...wanted) => [...roles.keys()].filter((name) => wanted.includes(roles.get(name)));
const classNames = [...roles.keys()];
const stills = scan.stills.frame.map((frame, index) => ({
  frame,
  index,
  until: scan.stills.until[index],
  score: scan.stills.score[index],
  file: scan.stills.file[index],
  doubt: scan.stills.doubt[index],
}));
const stillOf = new Map(stills.map((still) => [still.frame, still]));
findings.forEach((finding, index) => Object.assign(finding, { index }));
const inTime = [...findings].sort((first, second) => first.start - second.start);
const starts = inTime.map((finding) => finding.start);

const byId = (id) => document.getElementById(id);
const element = (tag, text = "", properties = {}) =>
  Object.assign(document.createElement(tag), { textContent: text }, properties);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const stillFile = (frame) => `frames/${String(frame).padStart(6, "0")}.jpg`;
const heatmapFile = (frame) => `heatmaps/${String(frame).padStart(6, "0")}.png`;
const covers = (span, frame) => span !== undefined && span.start <= frame && frame <= span.end;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

// Scrolls a node's parent, and never the page, until the node is in view.
function reveal(node) {
  const [inner, outer] = [node, node.parentNode].map((one) => one.getBoundingClientRect());
  const beyond = (low, high) => Math.min(0, inner[low] - outer[low]) + Math.max(0, inner[high] - outer[high]);
  node.parentNode.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

// The position of the last of the ascending `values` that is not above `value`, or else 0.
function floorIndex(values, value) {
  let [low, high] = [0, values.length];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    [low, high] = values[middle] <= value ? [middle, high] : [low, middle];
  }
  return low;
}

function interpolate(from, to, value) {
  const at = floorIndex(from, value);
  const step = from[at + 1] - from[at];
  return step > 0 ? to[at] + ((value - from[at]) / step) * (to[at + 1] - to[at]) : to[at];
}

function findingAt(frame) {
  const finding = inTime[floorIndex(starts, frame)];
  return covers(finding, frame) ? finding : undefined;
}

// A still also stands for its repeats.
function nearestStill(frame) {
  const before = stills[floorIndex(scan.stills.frame, frame)];
  const after = stills[before.index + 1];
  return after && after.frame - frame < frame - before.until ? after : before;
}

function clock(seconds, tenths = false) {
  const rounded = Math.round(seconds * 10);
  const parts = [rounded / 36000, (rounded / 600) % 60, (rounded / 10) % 60];
  const text = parts.map((part) => String(Math.floor(part)).padStart(2, "0")).join(":");
  return tenths ? `${text}.${rounded % 10}` : text;
}

function timeOf(frame) {
  return scan.clock ? clock(interpolate(scan.clock.frame, scan.clock.seconds, frame), true) : "";
}

const timesOf = ({ start, end }) => scan.clock && (start === end ? timeOf(start) : `${timeOf(start)} to ${timeOf(end)}`);
const framesOf = ({ start, end }) => (start === end ? `Frame ${start}` : `Frames ${start} to ${end}`);

function sectionOf(frame) {
  const section = scan.sections.find((one) => covers(one, frame));
  if (!section) return "";
  const share = (frame - section.start) / Math.max(1, section.end - section.start);
  return `${section.label}, ${Math.round(100 * share)}% through`;
}

const reasonOf = ({ reason }) => ({ flagged: "too much flagged", missing: "frames missing" })[reason] ?? reason;

function doubtsAt(frame) {
  const reasons = new Set(scan.not_assessed.filter((stretch) => covers(stretch, frame)).map(reasonOf));
  if (reasons.size) return `Not assessed: ${[...reasons].join(", ")}`;
  const doubt = stillOf.get(frame)?.doubt;
  return doubt === "unfamiliar" ? "Unlike the training frames" : doubt ? `Unreadable: ${doubt}` : "";
}
