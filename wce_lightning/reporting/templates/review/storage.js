// The marks in the browser's storage. Every release's page keeps `labels`, by frame, under the same key.
function stored(action) {
  try {
    return action();
  } catch {
    byId("unsaved").hidden = false;
  }
}

// Returns the entry that the reader was at, unless that was in another scan's list.
function load() {
  return stored(() => {
    const text = scan.keys.map((key) => localStorage.getItem(key)).find(Boolean);
    if (!text) return undefined;
    const state = JSON.parse(text);
    for (const [name, role] of state.roles ?? []) earlierRoles.set(name, role);
    marks.clear();
    for (const [frame, name] of Object.entries(state.labels)) {
      marks.set(Number(frame), { label: knownSpelling(name, classNames), scene: state.scenes?.[frame] });
    }
    if (!state.scenes) adoptEarlierDecisions();
    for (const frame of state.seen ?? marks.keys()) seen.add(frame);
    return state.list === scan.list ? entryOn.get(state.at) : undefined;
  });
}

// The pages of releases 0.1.0 and 0.2.0 kept labels alone. A lesion on any frame of a finding confirmed it.
function adoptEarlierDecisions() {
  const settled = new Set(findings.filter((finding) => marks.has(finding.best_frame)));
  for (const [frame, mark] of marks) {
    const finding = findingAt(frame);
    if (entryOn.has(frame)) mark.scene = sceneOf(entryOn.get(frame));
    else if (finding && showsLesion(frame) && !settled.has(finding)) {
      mark.scene = { start: frame, end: frame };
      settled.add(finding);
    }
  }
}

function save(entry) {
  const byFrame = (field) => Object.fromEntries([...marks].map(([frame, mark]) => [frame, mark[field]]));
  const state = {
    labels: byFrame("label"),
    scenes: byFrame("scene"),
    roles: [...new Map([...earlierRoles, [scan.normal, "normal"], ...roles])],
    seen: [...seen],
    list: scan.list,
    at: entry?.frame,
    current: 0, // without which a page of release 0.1.0 does not open
  };
  stored(() => localStorage.setItem(scan.keys[0], JSON.stringify(state)));
}
