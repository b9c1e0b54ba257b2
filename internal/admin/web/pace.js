// When the page next asks the gate: each second, or at once after a change.

const INTERVAL_MS = 1000;

let wake = Promise.withResolvers();

export function refreshSoon() {
  wake.resolve();
}

export async function nextRefresh() {
  const timer = setTimeout(refreshSoon, INTERVAL_MS);
  await wake.promise;
  clearTimeout(timer);
  wake = Promise.withResolvers();
}
