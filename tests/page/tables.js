// Made-up tables, and jobs on them.

/** A CSV file with a line from `row`, which is given repeatable normal draws. */
export function csv(header, nRows, row) {
  let state = 1;
  const uniform = () => (state = (state * 48271) % 2147483647) / 2147483647;
  const normal = () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  const quoted = (cell) =>
    typeof cell === "number" ? +cell.toPrecision(5) : `"${cell.replaceAll('"', '""')}"`;
  const rows = Array.from({ length: nRows }, (_, index) => row(normal, index));
  return [header, ...rows].map((cells) => cells.map(quoted).join(",") + "\n").join("");
}

/** Two classes that overlap, among idle columns: an unchecked network overfits them. */
export function noisyClasses(nRows) {
  const names = Array.from({ length: 12 }, (_, column) => `x${column}`);
  return csv([...names, "answer"], nRows, (normal) => {
    const x = names.map(normal);
    return [...x, x[0] + x[1] - x[2] + normal() > 0 ? "yes" : "no"];
  });
}

/** Ten visits by each of 100 patients, whose `y` is their own. `name` is that of their column. */
export function visits(name) {
  let own = [];
  return csv([name, "height", "weight", "year", "month", "y"], 1000, (normal, row) => {
    if (row % 10 === 0) own = [normal(), normal(), normal()];
    const [height, weight, y] = own.map((value) => value + 0.05 * normal());
    return [`p${Math.floor(row / 10)}`, height, weight, 2000 + (row % 7), 1 + (row % 12), y];
  });
}

/** A job that takes a few milliseconds. */
export const quickJob = (dataset, target, changes) => ({
  dataset,
  target,
  preset: "plain",
  model: { hidden: [16] },
  optimizer: { epochs: 20, learning_rate: 0.03 },
  diagnosis: { reference: { loss: 0.01 } },
  ...changes,
});

/** A job on the penguins that outlasts any test. */
export const endlessJob = (dataset) =>
  quickJob(dataset, "species", {
    name: "endless",
    model: { hidden: [512, 512] },
    optimizer: { epochs: 1_000_000, learning_rate: 1e-6, batch_size: 4 },
    threads: 1,
  });
