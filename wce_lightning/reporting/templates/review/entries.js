// The list's entries. One is a finding, or another of its classes that shows on a frame of its own.

// What the model sees in one of a finding's best frames. A label with a semicolon is several labels.
function proposal(finding, frame) {
  const bests = finding.classes.filter((one) => one.best_frame === frame).map((one) => one.label);
  if (!scan.multilabel) return bests[0];
  const present = scan.events.filter((event) => event.role === "lesion" && covers(event, frame));
  return [...new Set([...bests, ...present.map((event) => event.label)])].join(";");
}

for (const finding of findings) {
  const frames = [...new Set(finding.classes.map((one) => one.best_frame))];
  finding.entries = frames.map((frame, part) => ({
    finding,
    frame,
    isFirst: part === 0,
    number: part ? `${finding.index + 1}.${part + 1}` : `${finding.index + 1}`,
    label: proposal(finding, frame),
  }));
}
const entries = findings.flatMap((finding) => finding.entries);
entries.forEach((entry, index) => Object.assign(entry, { index }));
const entryOn = new Map(entries.map((entry) => [entry.frame, entry]));

// The frames that an entry's own stands for. A whole flagged stretch may show several scenes.
function sceneOf({ finding, frame, isFirst }) {
  return isFirst && !scan.whole_stretches ? { start: finding.start, end: finding.end } : { start: frame, end: frame };
}
