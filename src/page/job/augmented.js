// What augmentation makes of a job's training images.

import { getFile } from "../api/client.js";
import { h } from "../ui/dom.js";
import { setting } from "../ui/format.js";
import { card, hint } from "../ui/parts.js";
import { load } from "../ui/waiting.js";
/** @import { Job } from "../api/types.js" */

const SHEET = { images: 4, draws: 7 };

/** @type {(job: Job, signal: AbortSignal) => HTMLElement} */
export function augmentedCard({ id, spec }, signal) {
  const sheet = async () => {
    const src = URL.createObjectURL(
      await getFile(`/jobs/${id}/augmented.png`, { query: SHEET, signal }),
    );
    const onload = () => URL.revokeObjectURL(src);
    return h("img", { class: "sheet", src, onload, alt: "Training images, and draws of each" });
  };
  const used = Object.entries(spec.augmentation).filter(([, value]) => value);
  const about = used.length
    ? "Each row starts with a training image. The rest is what an epoch may see of it."
    : "This job uses no augmentation, so training sees each image as it is.";
  const settings = used.map(([name, value]) => h("code", {}, `${name} = ${setting(value)}`));
  return card("Augmentation", settings, load(sheet), hint(about));
}
