// The study from left to right: sections, lesion scores, stretches that were not assessed, and times.
const TICK_SECONDS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];
const TICK_FRAMES = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((factor) => factor * 10 ** power));
const MOST_TICKS = 11;
const MOST_PINS = 200;
const along = (frames) => `${(100 * frames) / scan.length}%`;

function placed(node, { start, end }) {
  Object.assign(node.style, { left: along(start), width: along(end + 1 - start) });
  return node;
}

function pinned(node, frame) {
  node.style.left = along(frame + 0.5);
  return node;
}

function ticks() {
  const last = scan.clock ? scan.clock.seconds.at(-1) : scan.length - 1;
  const step = (scan.clock ? TICK_SECONDS : TICK_FRAMES).find((one) => last / one < MOST_TICKS) ?? last;
  return Array.from({ length: Math.floor(last / step) + 1 }, (_, count) => {
    const value = count * step;
    const frame = scan.clock ? interpolate(scan.clock.seconds, scan.clock.frame, value) : value;
    const text = scan.clock ? clock(value, step < 1) : count ? value.toLocaleString("en") : "Frame 0";
    return frame < 0.94 * scan.length ? [pinned(element("span", text), frame)] : []; // or its text would not fit
  }).flat();
}

function drawTimeline() {
  const bars = (hit) => scan.bars.map((score, x) => (score >= scan.threshold === hit ? `M${x} 1h1v-${score}h-1z` : ""));
  byId("hits").ownerSVGElement.setAttribute("viewBox", `0 -0.25 ${scan.bars.length} 1.25`);
  byId("hits").setAttribute("d", bars(true).join(""));
  byId("misses").setAttribute("d", bars(false).join(""));
  byId("threshold").setAttribute("d", `M0 ${1 - scan.threshold}h${scan.bars.length}`);
  byId("sections").append(...scan.sections.map((section) => placed(element("span", section.label), section)));
  for (const stretch of scan.not_assessed) {
    byId("scores").prepend(placed(element("div", "", { className: "unassessed" }), stretch));
  }
  for (const { start } of scan.events.filter(({ role }) => role === "landmark")) {
    byId("scores").append(pinned(element("i", "", { className: "landmark" }), start));
  }
  byId("ticks").append(...ticks());
}

function drawPins() {
  const frames = labelled().filter(showsLesion);
  const apart = new Map(frames.map((frame) => [Math.floor((MOST_PINS * frame) / scan.length), frame]));
  byId("pins").replaceChildren(...[...apart.values()].map((frame) => pinned(element("i", "", { className: "pin" }), frame)));
}

function markTimeline(frame, finding) {
  pinned(byId("marker"), frame);
  byId("selection").hidden = !finding;
  if (finding) placed(byId("selection"), finding);
}

// In a long study one pixel holds many frames, so a finding that is drawn under the pointer wins.
function frameUnder({ clientX }) {
  const { left, width } = byId("timeline").getBoundingClientRect();
  const frame = Math.max(0, Math.min(scan.length - 1, Math.floor(((clientX - left) / width) * scan.length)));
  const reach = (2 * scan.length) / width;
  const near = findings.find(({ start, end }) => start - reach <= frame && frame <= end + reach);
  if (!near || findingAt(frame)) return frame;
  return frame < near.start ? near.start : near.end;
}

function pointAt(frame) {
  const near = (event) => Math.abs(event.start - frame) <= scan.length / 200 || covers(event, frame);
  const landmark = scan.events.find((event) => event.role === "landmark" && near(event));
  const tip = pinned(byId("pointed"), frame);
  tip.textContent = joined(timeOf(frame), `frame ${frame}`, sectionOf(frame), landmark?.label, doubtsAt(frame));
  tip.style.translate = `-${along(frame)}`;
  tip.hidden = false;
}
