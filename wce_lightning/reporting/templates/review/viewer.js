// The frame on screen, the stills around it, and playback.
const AHEAD = 12; // stills that are fetched before they are needed
const AROUND = 4; // stills on each side of a moment outside the findings
const heatmaps = new Set(scan.heatmaps);
// `entry` is undefined between findings, where `rank` still holds the reader's place in the list. A frame is picked if
// the reader went to it, and not if playback did.
const view = { entry: undefined, rank: 0, frame: 0, isPicked: false, heatmap: false, timer: undefined, strip: "", ahead: [] };

const isOnScreen = () => byId("large").complete && byId("large").naturalWidth > 0;
const belongs = (finding, frame) => covers(finding, frame) || finding?.stills.includes(frame);
const entryAround = (frame) => entryOn.get(frame) ?? findingAt(frame)?.entries[0];
// The reader stays with a finding for as far as its strip reaches.
const entryFor = (frame) => (belongs(view.entry?.finding, frame) ? view.entry : entryAround(frame));

function show(entry, frame, isPicked) {
  if (entry !== view.entry || frame !== view.frame) clearTyped();
  Object.assign(view, { entry, frame, isPicked, rank: entry?.index ?? view.rank });
  const source = stillFile(frame);
  if (byId("large").getAttribute("src") !== source) byId("large").src = source;
  noteArrival();
  const name = entry ? `Finding ${entry.number}: ${inWords(entry.label)}` : "Outside the findings";
  const score = stillOf.has(frame) && `score ${stillOf.get(frame).score.toFixed(3)}`;
  byId("heading").textContent = `${name}, frame ${frame}`;
  byId("moment").textContent = [stillOf.get(frame)?.file, timeOf(frame), sectionOf(frame), score].filter(Boolean).join("\n");
  drawOverlays();
  drawStrip();
  markRow(entry);
  markTimeline(frame, entry?.finding);
  drawButtons();
  fetchAhead();
}

function noteArrival() {
  byId("picture").classList.toggle("waiting", !isOnScreen());
  if (!isOnScreen() || seen.has(view.frame)) return;
  seen.add(view.frame);
  drawLookedAt();
  save(entries[view.rank]);
}

function drawOverlays() {
  const { entry, frame, heatmap } = view;
  const own = findingAt(frame);
  const flags = [
    marks.has(frame) && [`Labelled ${inWords(labelOf(frame))}`, "label"],
    entry && own !== entry.finding && [own ? `Part of finding ${own.index + 1}` : "Outside the finding", ""],
    doubtsAt(frame) && [doubtsAt(frame), "doubt"],
    heatmap && !heatmaps.has(frame) && [own ? "No heatmap for this frame" : "No heatmap outside the findings", ""],
  ];
  byId("flags").replaceChildren(...flags.filter(Boolean).map(([text, className]) => element("span", text, { className })));
  byId("heat").style.backgroundImage = heatmap && heatmaps.has(frame) ? `url(${heatmapFile(frame)})` : "";
}

function stripFrames() {
  const finding = view.entry?.finding;
  if (!finding) {
    const { index } = nearestStill(view.frame);
    return scan.stills.frame.slice(Math.max(0, index - AROUND), index + AROUND + 1);
  }
  const own = labelled().filter((one) => covers(finding, one) && stillOf.has(one));
  return [...new Set([...finding.stills, ...own])].sort((first, second) => first - second);
}

function thumbnail(frame) {
  const finding = view.entry?.finding;
  const entry = entryOn.get(frame);
  const isOwn = entry !== undefined && entry.finding === finding;
  const role = isOwn ? `best ${entry.label}` : entry ? `finding ${entry.number}` : "";
  const note = marks.has(frame) ? `✓ ${labelOf(frame)}` : role;
  const figure = element("figure", "", { title: joined(`Frame ${frame}`, timeOf(frame), note) });
  figure.onclick = () => (isOwn ? visit(entry) : visitFrame(frame));
  figure.dataset.frame = frame;
  figure.classList.toggle("hit", covers(finding, frame));
  figure.classList.toggle("noted", Boolean(note));
  figure.append(element("img", "", { src: stillFile(frame), alt: `Frame ${frame}` }), element("figcaption", frame));
  figure.lastChild.append(element("b", note));
  return figure;
}

function drawStrip() {
  const frames = stripFrames();
  const content = JSON.stringify([view.entry?.finding.index, frames, frames.map(labelOf)]);
  if (content !== view.strip) byId("strip").replaceChildren(...frames.map(thumbnail));
  view.strip = content;
  const nearest = floorIndex(frames, view.frame);
  [...byId("strip").children].forEach((figure, index) => {
    figure.classList.toggle("shown", frames[index] === view.frame);
    figure.classList.toggle("passed", index === nearest && frames[index] !== view.frame);
  });
  if (frames.length) reveal(byId("strip").children[nearest]);
}

function fetchAhead() {
  const { index } = nearestStill(view.frame);
  const frames = entries.slice(view.rank, view.rank + AHEAD).map((entry) => entry.frame);
  frames.push(...scan.stills.frame.slice(index, index + AROUND));
  view.ahead = frames.map((frame) => element("img", "", { src: stillFile(frame) }));
}

const showFrame = (frame) => show(entryFor(frame), frame, false);
const stillAfter = (by) => stills[nearestStill(view.frame).index + by]?.frame;

function drawPlayButton() {
  byId("play").lastChild.textContent = view.timer === undefined ? "Play" : "Pause";
}

// Returns whether it was playing.
function pause() {
  const { timer } = view;
  clearTimeout(timer);
  view.timer = undefined;
  drawPlayButton();
  return timer !== undefined;
}

// A finding ends on the frame that decides it.
function play() {
  const { entry } = view;
  const last = entry ? nearestStill(entry.finding.stills.at(-1)).frame : stills.at(-1).frame;
  const wait = () => (view.timer = setTimeout(advance, 1000 / byId("speed").value));
  function advance() {
    if (view.frame >= last) return entry ? visit(entry) : pause();
    if (byId("large").complete) showFrame(stillAfter(1)); // a slow disk delays a still, and never skips it
    wait();
  }
  const restarts = entry && (view.frame === entry.frame || view.frame >= last);
  showFrame(restarts ? entry.finding.stills[0] : view.frame);
  wait();
  drawPlayButton();
}

function toggleHeatmap() {
  view.heatmap = !view.heatmap && heatmaps.size > 0;
  byId("heatmap").setAttribute("aria-pressed", view.heatmap);
  if (!heatmaps.size) say("This scan has no heatmaps.");
  drawOverlays();
}

function enlarge(wanted) {
  byId("enlarge").setAttribute("aria-pressed", document.body.classList.toggle("enlarged", wanted));
  revealRow();
}

byId("large").onload = ({ target }) => {
  byId("picture").style.setProperty("--shape", target.naturalWidth / target.naturalHeight);
  noteArrival();
};
byId("large").onerror = () => say(`${stillFile(view.frame)} is missing. Keep this page in its scan's folder.`, "warning");
