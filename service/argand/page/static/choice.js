// The *choice* is what the page shows: a view, its subject and a range. It is kept in the URL's fragment, so that
// everything has a link. A `key` of null stands for the readings that have no key.

const RANGE = ["from", "to", "last"];

const current = () => new URLSearchParams(location.hash.slice(1));

function integerIn(text) {
  return /^-?\d{1,15}$/.test(text ?? "") ? Number(text) : undefined;
}

/** Return the choice that the URL holds. */
export function chosen() {
  const given = current();
  const choice = Object.fromEntries(
    ["view", "incident", "map", "key"].map((name) => [name, given.get(name) ?? undefined]),
  );
  for (const name of [...RANGE, "cluster"]) choice[name] = integerIn(given.get(name));
  return given.has("keyless") ? { ...choice, key: null } : choice;
}

/** Return values as URL parameters. A list gives its name once for each item. */
export function parameters(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const written = pairs.map(([name, value]) => (name === "key" && value === null ? ["keyless", ""] : [name, value]));
  return new URLSearchParams(written.filter(([, value]) => value != null));
}

/** Return the link to a choice. It keeps the present range unless the choice names another. */
export function linkTo(choice) {
  const { from, to, last } = chosen();
  return `#${parameters(RANGE.some((name) => name in choice) ? choice : { ...choice, from, to, last })}`;
}

export function chooseRange({ from, to, last }) {
  location.hash = linkTo({ ...chosen(), from, to, last });
}
