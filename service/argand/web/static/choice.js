// What is chosen lives in the address, so that it can be linked to: a `key`, an `incident`, or a `map` and `cluster`.
// A key of `undefined` is no choice, and `null` is the machine whose readings have no key.

export function choice() {
  const { keyless, ...chosen } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return keyless === undefined ? chosen : { ...chosen, key: null };
}

export function linkTo(chosen) {
  const given = Object.entries(chosen).filter(([, value]) => value != null);
  if (chosen.key === null) given.push(["keyless", ""]);
  return given.length ? `#${new URLSearchParams(given)}` : "#all"; // a bare # would scroll to the top
}
