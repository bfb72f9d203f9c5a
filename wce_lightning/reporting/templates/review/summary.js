// The printed page. It is kept up to date, since a browser that prints does not wait for pictures.
const MOST_STRETCHES = 4;
let cards = new Map(); // by what they say, so that a decision draws only its own

// One for each confirmed class of an entry, best first, and then those of the added frames.
function confirmedParts(decided) {
  const ofFrame = (frame) => ({ start: frame, end: stillOf.get(frame)?.until ?? frame });
  const found = entries.filter((entry) => decided.has(entry)).flatMap((entry) => {
    const { frame, lesions } = decided.get(entry);
    const spans = [entry.isFirst ? entry.finding : ofFrame(entry.frame), ofFrame(frame)];
    const [start, end] = [Math.min(...spans.map((one) => one.start)), Math.max(...spans.map((one) => one.end))];
    return lesions.map((name) => ({ name, frame, start, end, numbers: [entry.number] }));
  });
  const added = addedFrames(decided).flatMap((frame) =>
    lesionsIn(labelOf(frame)).map((name) => ({ name, frame, ...ofFrame(frame), numbers: [] })),
  );
  return [...found, ...added].map((part, rank) => ({ ...part, rank }));
}

// In the order of the study. Parts of one class that touch are one lesion, with the picture of the best.
function confirmedLesions(decided) {
  const lesions = [];
  const latest = new Map();
  for (const part of confirmedParts(decided).sort((first, second) => first.start - second.start)) {
    const lesion = latest.get(part.name);
    if (lesion && part.start <= lesion.end + 1) {
      lesion.end = Math.max(lesion.end, part.end);
      lesion.numbers.push(...part.numbers);
      if (part.rank < lesion.rank) Object.assign(lesion, { frame: part.frame, rank: part.rank });
    } else {
      lesions.push(part);
      latest.set(part.name, part);
    }
  }
  return lesions;
}

function card(lesion) {
  const { name, frame, start, end, numbers } = lesion;
  const figure = element("figure");
  const caption = element("figcaption");
  const frames = start === end ? framesOf(lesion) : `Frame ${frame}, of ${start} to ${end}`;
  const source = numbers.length ? `Finding${numbers.length > 1 ? "s" : ""} ${numbers.join(", ")}` : "Added by the reader";
  const lines = [timesOf(lesion), frames, sectionOf(frame), source];
  caption.append(element("b", titled(name)), ...lines.filter(Boolean).map((line) => element("span", line)));
  figure.append(stillOf.has(frame) ? element("img", "", { src: stillFile(frame), alt: name }) : element("i", "No still"), caption);
  return figure;
}

function firstOf(items, most, describe) {
  const rest = items.length > most ? [`and ${(items.length - most).toLocaleString("en")} more`] : [];
  return [...items.slice(0, most).map(describe), ...rest].join("; ");
}

function writeLine(id, title, text) {
  byId(id).replaceChildren(...(text ? [element("b", `${title}: `), `${text}.`] : []));
}

function describeStudy() {
  const extent = (span) => timesOf(span) || framesOf(span).toLowerCase();
  const transit = ({ transit_seconds }) => (transit_seconds ? ` (transit ${clock(transit_seconds)})` : "");
  writeLine("anatomy", "Sections", scan.sections.map((one) => `${one.label} ${extent(one)}${transit(one)}`).join("; "));
  const longest = [...scan.not_assessed].sort((first, second) => second.end - second.start - (first.end - first.start));
  writeLine("unassessed", "Not assessed", firstOf(longest, MOST_STRETCHES, (one) => `${extent(one)} (${reasonOf(one)})`));
}

function drawSummary(decided) {
  const closed = findings.filter((finding) => !isOpen(finding, decided));
  const rejected = closed.filter((finding) => finding.entries.every((entry) => !decided.get(entry).lesions.length)).length;
  const open = findings.length - closed.length;
  const counts = `${closed.length - rejected} confirmed, ${rejected} rejected, ${open} undecided`;
  const progress = `The scan proposed ${counted(findings.length, "finding")}: ${counts}`;
  writeLine("progress", open ? "The review is not finished" : "Review", progress);

  const lesions = confirmedLesions(decided);
  const totals = new Map();
  for (const { name } of lesions) totals.set(name, (totals.get(name) ?? 0) + 1);
  const total = [...totals].map(([name, count]) => `${count} ${titled(name)}`).join("; ");
  byId("total").textContent = total ? `Confirmed: ${total}` : "No finding is confirmed";
  cards = new Map(
    lesions.map((lesion) => {
      const key = JSON.stringify({ ...lesion, rank: undefined });
      return [key, cards.get(key) ?? card(lesion)];
    }),
  );
  byId("cards").replaceChildren(...cards.values());
  byId("cards").dataset.columns = cards.size > 8 ? 6 : 4;
}
