// A job's settings, by dotted path.

/** @import { Json } from "./types.js" */

/**
 * @param {string} name
 * @param {unknown} value
 * @returns {value is Json}
 */
const isGroup = (name, value) =>
  // The keys of `class_weights` are classes, not settings.
  name !== "class_weights" && typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * @param {Json} spec
 * @returns {Map<string, any>}
 */
export function flatten(spec) {
  /** @type {(entry: [string, unknown]) => [string, unknown][]} */
  const leaves = ([name, value]) =>
    isGroup(name, value)
      ? Object.entries(value).map(([inner, leaf]) => [`${name}.${inner}`, leaf])
      : [[name, value]];
  return new Map(Object.entries(spec).flatMap(leaves));
}

/**
 * The reverse of `flatten`. Of two settings that clash, the later wins.
 * @param {Iterable<[string, unknown]>} settings
 */
export function nest(settings) {
  /** @type {Json} */
  let spec = {};
  for (const [path, value] of settings) {
    const [name = "", ...rest] = path.split(".");
    const group = isGroup(name, spec[name]) ? spec[name] : {};
    spec = { ...spec, [name]: rest.length ? { ...group, [rest.join(".")]: value } : value };
  }
  return spec;
}

/**
 * The paths at which the specs are not all alike, apart from their names.
 * @param {Json[]} specs
 */
export function differences(specs) {
  const all = specs.map(flatten);
  const paths = new Set(all.flatMap((settings) => [...settings.keys()]));
  /** @param {string} path */
  const varies = (path) => new Set(all.map((one) => JSON.stringify(one.get(path)))).size > 1;
  return [...paths].filter((path) => path !== "name" && varies(path));
}
