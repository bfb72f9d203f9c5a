// What the reader's actions do: going somewhere, deciding, and taking a decision back.
const undoable = [];
let decided = new Map(); // as `verdicts` last gave it

function say(text, kind = "") {
  Object.assign(byId("message"), { textContent: text, className: kind });
}

function drawDecisions() {
  decided = verdicts();
  drawList(decided);
  drawPins();
  drawSummary(decided);
  byId("classes").replaceChildren(...knownNames().map((value) => element("option", "", { value })));
}

const typed = () => knownSpelling(byId("other").value, knownNames());

function clearTyped() {
  byId("other").value = "";
}

// A class goes to the finding, unless the reader has picked another frame.
const isAboutFrame = () => !view.entry || (view.isPicked && view.frame !== view.entry.frame);

function drawButtons() {
  const { entry, frame } = view;
  const label = typed() || entry?.label || "";
  const words = typed() && isAboutFrame() ? `Label this frame ${inWords(label)}` : `Confirm ${inWords(label)}`;
  byId("confirm").lastChild.textContent = byId("confirm").title = words;
  byId("confirm").disabled = !label;
  byId("reject").disabled = !entry;
  byId("undo").disabled = !undoable.length;
  byId("clear").lastChild.textContent = isAboutFrame() && marks.has(frame) ? "Remove its label" : "Leave undecided";
  byId("target").textContent = isAboutFrame() ? `Label frame ${frame} alone` : `Decide finding ${entry.number} as`;
  byId("target").classList.toggle("alone", isAboutFrame());
}

function go(entry, frame, isPicked = false) {
  pause();
  say("");
  show(entry, frame, isPicked);
  save(entries[view.rank]);
}

const visit = (entry) => go(entry, entry.frame);

function visitFrame(frame) {
  const entry = entryFor(frame);
  const isOther = entry && entry !== view.entry;
  go(entry, frame, true);
  if (isOther) say(`You are now in finding ${entry.number}.`, "end");
}

function visitMoment(frame) {
  const finding = findingAt(frame);
  const nearest = nearestStill(frame);
  // The nearest still may lie outside the finding that was meant.
  const near = [0, 1, -1].map((by) => stills[nearest.index + by]);
  const still = near.find((one) => one && covers(finding, one.frame)) ?? nearest;
  go(entryAround(still.frame), still.frame, true);
  if (frame < still.frame || frame > still.until) say(`Frame ${frame} has no still. This is the nearest.`);
}

function stepEntry(by) {
  const entry = entries[view.entry ? view.rank + by : view.rank];
  if (entry) visit(entry);
  else if (entries.length) say(by > 0 ? endOfList() : "This is the first finding.", "end");
}

function endOfList() {
  const open = findings.filter((finding) => isOpen(finding, decided));
  if (!open.length) return "End of the list: all findings are decided. Download your decisions, or print the summary.";
  return `End of the list. ${counted(open.length, "finding")} undecided, from number ${open[0].index + 1}.`;
}

function goOn(words, kind = "") {
  const next = entries.find((entry) => entry.index > view.rank && !decided.has(entry));
  if (next) visit(next);
  say(next ? words : `${words} ${endOfList()}`, kind || (next ? "" : "end"));
}

// Makes the changes, and returns `words` with the name of any entry but `meant` whose verdict followed.
function record(changes, words, meant) {
  const { entry, frame, isPicked } = view;
  const before = decided;
  undoable.push({ changes: applyMarks(changes), entry, frame, isPicked, words });
  drawDecisions();
  clearTyped();
  byId("other").blur();
  go(entry, frame, isPicked);
  const others = entries.filter((one) => one !== meant && before.get(one)?.label !== decided.get(one)?.label);
  return others.length ? `${words} This also changed finding ${others.map(({ number }) => number).join(", ")}.` : words;
}

function described(label) {
  const isNew = partsOf(label).some((name) => !knownNames().includes(name));
  return `${inWords(label)}${isNew ? ", a new class" : ""}`;
}

function decideEntry(label) {
  const { entry } = view;
  if (!entry) return;
  if (!seen.has(entry.frame)) {
    visit(entry);
    return say(`Nothing was recorded. Finding ${entry.number} is decided on this frame, so look at it first.`, "warning");
  }
  const earlier = decided.get(entry);
  const replaced = earlier?.lesions.length && earlier.label !== label ? `, in place of ${inWords(earlier.label)}` : "";
  const verdict = label === scan.normal ? "rejected" : described(label);
  const changes = withdrawal(entry, decided).set(entry.frame, { label, scene: sceneOf(entry) });
  const words = record(changes, `Finding ${entry.number}: ${verdict}${replaced}.`, entry);
  const kept = lesionsIn(label).length ? [] : addedFrames(decided).filter((frame) => covers(entry.finding, frame));
  if (!kept.length) goOn(words, replaced && "warning");
  else goOn(`${words} The lesion that you marked on frame ${kept.join(", ")} stays.`, "warning");
}

// Gives the frame on screen a label of its own, or with `undefined` takes it away.
function labelFrame(label) {
  const { frame } = view;
  if (entryOn.has(frame)) {
    visit(entryOn.get(frame));
    return say(`Nothing was recorded. This frame decides finding ${view.entry.number}, where you are now.`, "warning");
  }
  const replaced = marks.has(frame) && labelOf(frame) !== label ? `, in place of ${inWords(labelOf(frame))}` : "";
  const words = `Frame ${frame} alone: ${label ? described(label) : "no label"}${replaced}.`;
  say(record(new Map([[frame, label && { label }]]), words));
}

function giveLabel(label) {
  if (!scan.multilabel && label.includes(";") && !roles.has(label)) {
    say("This model takes one class a frame. Leave out the semicolon.", "warning");
  } else if (isAboutFrame()) labelFrame(label);
  else decideEntry(label);
}

const confirmEntry = () => (typed() ? giveLabel(typed()) : decideEntry(view.entry?.label));
const rejectEntry = () => decideEntry(scan.normal);

function undo() {
  if (!undoable.length) return say("There is nothing to undo.");
  const { changes, entry, frame, isPicked, words } = undoable.pop();
  applyMarks(changes);
  drawDecisions();
  go(entry, frame, isPicked);
  say(`Undone. ${words}`);
}

// It is only ever about what is on screen.
function leaveUndecided() {
  const { entry, frame } = view;
  if (isAboutFrame() && marks.has(frame)) labelFrame(undefined);
  else if (!entry) say("This frame has no label.");
  else if (decided.has(entry)) say(record(withdrawal(entry, decided), `Finding ${entry.number}: undecided again.`, entry));
  else goOn(`Finding ${entry.number}: left undecided.`);
}
