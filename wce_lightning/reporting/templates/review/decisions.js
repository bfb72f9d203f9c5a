// The reader's marks, by frame. Each has a `label`. One that decided a finding also has the `scene` that it stood for,
// by which it decides the findings of a later scan. Any other is an addition, and is about its frame alone.
const marks = new Map();
const seen = new Set(); // the frames that have been on screen

const labelOf = (frame) => marks.get(frame)?.label;
const labelled = () => [...marks.keys()].sort((first, second) => first - second);
const showsLesion = (frame) => lesionsIn(labelOf(frame)).length > 0;
const knownNames = () => [...new Set([...classNames, scan.normal, ...[...marks.values()].flatMap(({ label }) => partsOf(label))])];

// Gives frames their marks, or takes away those that are `undefined`. Returns the changes that undo it.
function applyMarks(changes) {
  const before = new Map([...changes.keys()].map((frame) => [frame, marks.get(frame)]));
  for (const [frame, mark] of changes) {
    if (mark) marks.set(frame, mark);
    else marks.delete(frame);
  }
  return before;
}

// The findings whose best frames lie in a span.
function findingsIn(span) {
  const near = inTime.slice(floorIndex(starts, span.start), floorIndex(starts, span.end) + 1);
  return near.filter((finding) => covers(span, finding.best_frame));
}

// The entries that a mark can decide. A rejection never reaches a best frame outside the scene that was rejected.
function reachOf(frame) {
  const { scene } = marks.get(frame);
  const reached = scene ? findingsIn(scene) : [];
  if (scene && showsLesion(frame) && !entryOn.has(frame)) reached.push(findingAt(frame));
  return new Set([entryOn.get(frame), ...reached.map((finding) => finding?.entries[0])].filter(Boolean));
}

// For each decided entry, the `frame` whose label decides it, and all the `frames` that could. The entry's own frame
// comes first, then a lesion, and then the nearest.
function verdicts() {
  const reaching = new Map();
  for (const frame of marks.keys()) {
    for (const entry of reachOf(frame)) reaching.set(entry, [...(reaching.get(entry) ?? []), frame]);
  }
  const decided = new Map();
  for (const [entry, frames] of reaching) {
    const remoteness = (frame) => (frame === entry.frame ? 0 : Math.abs(frame - entry.frame) + (showsLesion(frame) ? 0 : scan.length));
    const [frame] = frames.sort((first, second) => remoteness(first) - remoteness(second));
    decided.set(entry, { frame, frames, label: labelOf(frame), lesions: lesionsIn(labelOf(frame)) });
  }
  return decided;
}

// The changes after which nothing decides an entry. A mark outside its finding stays, and stops short of it.
function withdrawal(entry, decided) {
  const { finding } = entry;
  const changes = new Map();
  for (const frame of decided.get(entry)?.frames ?? []) {
    const { label, scene } = marks.get(frame);
    if (covers(finding, frame)) changes.set(frame, undefined);
    else if (frame < finding.start) changes.set(frame, { label, scene: { ...scene, end: finding.start - 1 } });
    else changes.set(frame, { label, scene: { ...scene, start: finding.end + 1 } });
  }
  return changes;
}

const isOpen = (finding, decided) => finding.entries.some((entry) => !decided.has(entry));

// The frames that the reader called a lesion, other than those that decide an entry.
function addedFrames(decided) {
  const deciding = new Set([...decided.values()].map(({ frame }) => frame));
  return labelled().filter((frame) => showsLesion(frame) && !deciding.has(frame));
}
