// The admin API. Paths are relative, so the page works under any prefix.

const TIMEOUT_MS = 5000;

let token = ""; // in memory only

export function setToken(value) {
  token = value.trim();
}

/** The shard that the page shows. It is kept in the address, so that it can be linked to. */
export const shard = () => new URLSearchParams(location.hash.slice(1)).get("upstream") ?? "";

export const linkTo = (upstream) => `#${new URLSearchParams({ upstream })}`;

export const get = (path, query) => api("GET", path, { query });

/** Resolves to the answer's JSON. A refusal rejects with its message and code. */
export async function api(method, path, { query, body } = {}) {
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  const params = Object.entries({ upstream: shard(), ...query }).filter(([, value]) => value !== "");
  const response = await fetch(`api/${path}?${new URLSearchParams(params)}`, {
    method,
    headers,
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response.status === 204 ? null : response.json();

  const problem = await response.json().catch(() => ({ message: `HTTP ${response.status}` }));
  throw Object.assign(new Error(problem.message), { code: problem.code });
}
