// The settings that the form has inputs for. The API judges their values, and knows their defaults.

/**
 * @typedef {object} Setting
 * @property {string} path
 * @property {string} label
 * @property {"text" | "list" | "switch" | string[]} [input] By default, a number or other JSON.
 * @property {string} [help]
 * @property {"table" | "images"} [only]
 */

/** @type {Setting[]} */
export const MAIN = [
  { path: "regularization.lambda", label: "λ", help: "Keeps the weights small" },
  { path: "regularization.dropout", label: "Dropout", help: "The share of units to drop" },
  {
    path: "early_stopping",
    label: "Early stopping",
    input: "switch",
    help: "Keeps the best epoch",
  },
  { path: "early_stopping.patience", label: "Patience", help: "Epochs to wait for a gain" },
];

/** @type {[title: string, settings: Setting[]][]} */
export const MORE = [
  [
    "Job",
    [
      { path: "name", label: "Name", input: "text" },
      { path: "preset", label: "Preset", input: ["tuned", "plain"] },
      { path: "task", label: "Task", input: ["classification", "regression"], only: "table" },
      { path: "seed", label: "Seed" },
    ],
  ],
  [
    "Network",
    [
      { path: "model.hidden", label: "Hidden layers", input: "list", help: "[] is a linear model" },
      {
        path: "model.activation",
        label: "Activation",
        input: ["relu", "tanh", "sigmoid", "gelu", "silu", "selu"],
      },
      { path: "model.conv", label: "Convolutions", only: "images", help: "As JSON" },
    ],
  ],
  [
    "Training",
    [
      { path: "optimizer.epochs", label: "Epochs" },
      { path: "optimizer.learning_rate", label: "Learning rate" },
      { path: "optimizer.batch_size", label: "Batch size" },
      { path: "optimizer.kind", label: "Optimiser", input: ["adam", "sgd"] },
      { path: "optimizer.schedule", label: "Schedule", input: ["constant", "cosine"] },
      { path: "time_limit_s", label: "Time limit in seconds" },
    ],
  ],
  [
    "Regularisation",
    [
      { path: "regularization.penalty", label: "Penalty", input: ["l2", "l1", "elastic_net"] },
      { path: "regularization.weight_decay", label: "Weight decay" },
      { path: "augmentation.noise", label: "Noise" },
      { path: "augmentation.mixup", label: "Mixup" },
      { path: "augmentation.flip", label: "Flip", input: "switch", only: "images" },
      { path: "augmentation.shift", label: "Shift in pixels", only: "images" },
      { path: "augmentation.rotate", label: "Rotate in degrees", only: "images" },
      { path: "augmentation.erase", label: "Erase", only: "images" },
    ],
  ],
];

/** They go with the way of splitting, which has its own inputs. @type {Setting[]} */
export const SHARES = [
  { path: "split.validation", label: "Validation share" },
  { path: "split.test", label: "Test share" },
];
