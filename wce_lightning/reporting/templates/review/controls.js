// Keys, buttons and the start of the page. Nothing is decided that the reader cannot have seen.
const TOO_SOON = 250; // ms between two uses of one key or button that make a bounce, and not two decisions
let lastUse = {};

// Remote desktops send a held key as separate presses, so the browser's own marks are not enough.
function once(action) {
  return (event) => {
    const isBounce = lastUse.action === action && performance.now() - lastUse.time < TOO_SOON;
    lastUse = { action, time: performance.now() };
    if (!event.repeat && !(event.detail > 1) && !isBounce) action();
  };
}

function onceSeen(action) {
  return once(() => {
    if (pause()) say("Paused. Look at the frame, and then decide.");
    else if (!isOnScreen()) say("Nothing was recorded, since the frame was not on screen.", "warning");
    else action();
  });
}

const unlessHeld = (action) => (event) => event.repeat || action();
const stepFrame = (by) => () => visitFrame(stillAfter(by) ?? view.frame);
const keys = {
  arrowdown: () => stepEntry(1),
  arrowup: () => stepEntry(-1),
  arrowright: stepFrame(1),
  arrowleft: stepFrame(-1),
  home: () => entries.length && visit(entries[0]),
  end: () => entries.length && visit(entries.at(-1)),
  " ": unlessHeld(() => pause() || play()),
  e: unlessHeld(() => enlarge()),
  escape: () => enlarge(false),
  h: unlessHeld(toggleHeatmap),
  c: onceSeen(confirmEntry),
  x: onceSeen(rejectEntry),
  z: once(undo),
  u: once(leaveUndecided),
  l: () => byId("other").focus(),
  d: once(download),
  p: unlessHeld(() => window.print()),
  "?": () => byId("guide").showModal(),
};
const buttons = { confirm: "c", reject: "x", undo: "z", clear: "u", play: " ", enlarge: "e", heatmap: "h" };
for (const [id, key] of Object.entries({ ...buttons, download: "d", print: "p", help: "?" })) {
  byId(id).onclick = keys[key];
}

[scan.normal, ...named("lesion"), ...named("landmark", "poor_view")].forEach((name, digit) => {
  const button = element("button", "", { title: titled(name), onclick: onceSeen(() => giveLabel(name)) });
  if (digit <= 9) keys[digit] = button.onclick;
  button.append(digit <= 9 ? element("kbd", digit) : "", ` ${titled(name)}`);
  byId("labels").append(button);
});

document.onkeydown = (event) => {
  const { target, ctrlKey, metaKey, altKey } = event;
  const key = (event.key ?? "").toLowerCase();
  if (byId("guide").open || target === byId("other") || altKey) return;
  if (target.matches("button") && (key === "enter" || key === " ")) return !event.repeat;
  if (target === byId("speed") && /^(arrow| )/.test(key)) return;
  if (!Object.hasOwn(keys, key) || ((ctrlKey || metaKey) && key !== "z")) return;
  event.preventDefault();
  keys[key](event);
};

// A clicked button must not keep the focus, or the space bar would press it again.
document.onmousedown = (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  if (!event.target.closest("#confirm")) document.activeElement.blur();
};

const enterTyped = onceSeen(() => giveLabel(typed()));
Object.assign(byId("other"), {
  onfocus: pause,
  oninput: drawButtons,
  onkeydown(event) {
    if (event.key === "Enter" && !event.isComposing && typed()) {
      lastUse = {}; // the text was typed for this frame
      enterTyped(event);
    } else if (event.key === "Escape" || (event.key === "Enter" && !event.isComposing)) {
      clearTyped();
      drawButtons();
      event.target.blur();
    } else if (event.repeat && event.key.toLowerCase() === "l") event.preventDefault();
  },
});
byId("speed").onchange = ({ target }) => target.blur();
byId("guide").onclose = () => document.activeElement.blur();
byId("picture").onclick = ({ detail }) => detail > 1 || enlarge();

Object.assign(byId("timeline"), {
  onpointerdown: (event) => stills.length && visitMoment(frameUnder(event)),
  onpointermove(event) {
    pointAt(frameUnder(event));
    if (event.buttons === 1) byId("timeline").onpointerdown(event);
  },
  onpointerleave: () => (byId("pointed").hidden = true),
});

// A second tab on this study must not write over what the first has decided.
window.onstorage = ({ key }) => {
  if (key !== scan.keys[0]) return;
  load();
  drawDecisions();
  drawLookedAt();
  if (stills.length) show(view.entry, view.frame, view.isPicked);
};
window.onresize = revealRow;

// An address that ends in `#frame=120` opens at that frame.
function followAddress() {
  const frame = /^#frame=(\d+)$/.exec(location.hash)?.[1];
  if (frame && stills.length) visitMoment(Number(frame));
  return Boolean(frame);
}
window.addEventListener("hashchange", followAddress);

const lastPlace = load();
byId("folder").value = scanFolder();
byId("list").append(...rows);
drawTimeline();
describeStudy();
drawDecisions();
drawLookedAt();
if (stills.length) {
  const entry = lastPlace ?? entries.find((one) => !decided.has(one)) ?? entries[0];
  view.rank = entry?.index ?? 0;
  if (!followAddress()) show(entry, entry?.frame ?? stills[0].frame, false);
} else {
  // A scan of format 1 has no still of a study without findings.
  document.body.classList.add("blind");
  for (const key of Object.keys(keys)) if (!"dp?".includes(key)) delete keys[key];
}
