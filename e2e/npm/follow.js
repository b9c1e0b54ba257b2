// Follows tables with Electric's own client, and prints a line of JSON with a
// table's rows whenever they change.
//
// Usage: node follow.js URL SECRET poll|sse TABLE...
import { Shape, ShapeStream } from "@electric-sql/client";

const [url, secret, mode, ...tables] = process.argv.slice(2);

for (const table of tables) {
  const stream = new ShapeStream({
    url: `${url}/v1/shape`,
    params: { table, secret },
    liveSse: mode === "sse",
    warnOnHttp: false,
    // Returning nothing leaves the stream dead, as it is without this hook.
    onError: (error) => console.log(JSON.stringify({ table, error: String(error) })),
  });
  new Shape(stream).subscribe(({ rows }) => console.log(JSON.stringify({ table, rows })));
}
