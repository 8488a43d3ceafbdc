// The chosen machine lives in the address, so that it can be linked to.
// `undefined` is no choice, and `null` is the machine whose readings have no key.

export function chosenKey() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  return fragment.has("keyless") ? null : (fragment.get("key") ?? undefined);
}

export function choose(key) {
  location.hash = key === undefined ? "all" : key === null ? "keyless" : new URLSearchParams({ key });
}
