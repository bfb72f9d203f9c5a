// What a class's name means. Labels outlive a model, so they may name the classes of an earlier one.
const earlierRoles = new Map();

const partsOf = (label) => (scan.multilabel ? label.split(";") : [label]);
const inWords = (label) => partsOf(label).map(titled).join(" + ");
const isLesion = (name) => name !== scan.normal && (roles.get(name) ?? earlierRoles.get(name) ?? "lesion") === "lesion";
const lesionsIn = (label) => partsOf(label).filter(isLesion);
const spelling = (name) => name.normalize("NFKC").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// "au" and "aphthoid ulcer" are the class AU, and not a new one beside it. Any name for normal is this model's.
function knownSpelling(typed, known) {
  const normal = ["normal", "N", ...[...earlierRoles.keys()].filter((name) => earlierRoles.get(name) === "normal")];
  const spellings = [...known.map((one) => [one, one]), ...titles, ...normal.map((one) => [scan.normal, one])];
  const names = partsOf(typed).map((part) => part.trim().replace(/\s+/g, " "));
  const matched = names.filter(Boolean).map((name) => {
    return known.includes(name) ? name : (spellings.find(([, text]) => spelling(text) === spelling(name))?.[0] ?? name);
  });
  return [...new Set(matched)].join(";");
}
