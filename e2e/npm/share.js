// Runs many of Electric's own clients, which join one by one, and prints a line
// of JSON with a client's rows whenever they change.
//
// Usage: node share.js URL CLIENTS, where CLIENTS is JSON: [{table, headers, join}]
import { Shape, ShapeStream } from "@electric-sql/client";

const [url, clients] = process.argv.slice(2);

JSON.parse(clients).forEach(({ table, headers, join }, client) => {
  const print = (fields) => console.log(JSON.stringify({ client, ...fields }));
  setTimeout(() => {
    const stream = new ShapeStream({
      url: `${url}/v1/shape`,
      params: { table },
      headers,
      warnOnHttp: false,
      onError: (error) => print({ error: String(error) }),
    });
    new Shape(stream).subscribe(({ rows }) => print({ rows }));
  }, join);
});
