// What is on show is in the address, so that everything has a link. `key` is null for the stream that has no key.

const RANGE = ["from", "to", "last"];

const current = () => new URLSearchParams(location.hash.slice(1));

function whole(text) {
  return /^-?\d{1,15}$/.test(text ?? "") ? Number(text) : undefined;
}

export function chosen() {
  const given = current();
  const choice = Object.fromEntries(
    ["view", "incident", "map", "key"].map((name) => [name, given.get(name) ?? undefined]),
  );
  for (const name of [...RANGE, "cluster"]) choice[name] = whole(given.get(name));
  return given.has("keyless") ? { ...choice, key: null } : choice;
}

/** Return the parameters of an address or a question. A list gives its name several times. */
export function parameters(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const written = pairs.map(([name, value]) => (name === "key" && value === null ? ["keyless", ""] : [name, value]));
  return new URLSearchParams(written.filter(([, value]) => value != null));
}

/** Return the address of something else, over the same range unless it names another. */
export function linkTo(choice) {
  const { from, to, last } = chosen();
  return `#${parameters(RANGE.some((name) => name in choice) ? choice : { ...choice, from, to, last })}`;
}

export function chooseRange({ from, to, last }) {
  location.hash = linkTo({ ...chosen(), from, to, last });
}
