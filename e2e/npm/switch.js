// Follows each table three ways with Electric's own client: by long polls, by SSE,
// and by changes only, with a subset request ten times a second. Prints a line of
// JSON with a follower's rows whenever they change.
//
// Usage: node switch.js URL SECRET TABLE...
import { setTimeout as sleep } from "node:timers/promises";
import { Shape, ShapeStream } from "@electric-sql/client";

const [url, secret, ...tables] = process.argv.slice(2);

function follow(table, way, options) {
  const print = (fields) => console.log(JSON.stringify({ table, way, ...fields }));
  const stream = new ShapeStream({
    url: `${url}/v1/shape`,
    // The client remembers expired handles by URL, so each way needs its own.
    params: { table: `${table}_${way}`, secret },
    warnOnHttp: false,
    onError: (error) => print({ error: String(error) }),
    ...options,
  });
  new Shape(stream).subscribe(({ rows }) => print({ rows }));
  return { stream, print };
}

async function askForSubsets({ stream, print }) {
  for (let i = 0; ; i++) {
    await sleep(100);
    const method = i % 2 ? "GET" : "POST";
    await stream.requestSnapshot({ where: "id = 0", method }).catch((error) => print({ error: String(error) }));
  }
}

for (const table of tables) {
  follow(table, "poll");
  follow(table, "sse", { liveSse: true });
  askForSubsets(follow(table, "subsets", { log: "changes_only" }));
}
