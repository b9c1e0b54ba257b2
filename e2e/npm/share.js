// Runs many of Electric's own clients, which join one by one, and prints a line
// of JSON with a client's rows when it is first up to date and whenever they change.
//
// Usage: node share.js URL CLIENTS, where CLIENTS is JSON:
// [{table, headers, join, sse, user, tokenSlot}]
import { Shape, ShapeStream } from "@electric-sql/client";

const [url, clients] = process.argv.slice(2);

// A token is made as by the simulator's Token: it is good until the end of the next
// slot of time. The slot's length is in milliseconds, and the expiry in nanoseconds.
function bearer(user, slot) {
  const expiry = (Math.floor(Date.now() / slot) + 2) * slot;
  return `Bearer ${expiry}000000.${user}`;
}

JSON.parse(clients).forEach(({ table, headers, join, sse, user, tokenSlot }, client) => {
  const print = (fields) => console.log(JSON.stringify({ client, ...fields }));
  setTimeout(() => {
    const stream = new ShapeStream({
      url: `${url}/v1/shape`,
      params: { table },
      headers: { ...headers, ...(user && { Authorization: () => bearer(user, tokenSlot) }) },
      liveSse: sse,
      warnOnHttp: false,
      onError: (error) => print({ error: String(error), status: error.status }),
    });
    new Shape(stream).subscribe(({ rows }) => print({ rows }));
  }, join);
});
