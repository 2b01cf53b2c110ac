// The API's bodies, as far as the page reads them. `/openapi.json` describes them in full.

export type Json = { [name: string]: any };
export type Status = "queued" | "running" | "succeeded" | "failed" | "cancelled";
export type Scores = { [metric: string]: number | null | undefined };
export type Interval = [low: number, high: number];
export type Note = { code: string; detail: string };
export type ProblemBody = Note & { status: number; title: string; field?: string };
export type Page<T> = { items: T[]; next: string | number | null };

export interface Column {
  name: string;
  type: string;
  missing: number;
  distinct?: number;
  mean?: number;
  min?: number;
  max?: number;
  identifier?: boolean;
  unit?: string;
  time_zone?: string;
  missing_codes?: number[];
}

export interface Dataset {
  id: string;
  name: string | null;
  kind: "table" | "images";
  rows: number;
  warnings: Note[];
  columns: Column[];
  format: Json;
  shape?: number[];
  classes?: string[];
  created_at: string;
}

/** What jobs and studies have in common. */
export interface Run {
  id: string;
  status: Status;
  spec: Json;
  warnings: Note[];
  error: ProblemBody | null;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

export interface Job extends Run {
  study: string | null;
  split_id: string;
  verdict: string | null;
  progress: { phase: string; epoch: number; epochs: number; eta_s: number | null };
  result: {
    best_epoch: number | null;
    epochs_run: number;
    stopped_by: string;
    train: Scores;
    train_dev?: Scores;
    validation: Scores | null;
    calibrated?: { temperature: number };
    best_threshold?: number;
  } | null;
}

export interface Study extends Run {
  kind: string;
  progress: { jobs_ended: number; jobs: number | null; eta_s: number | null };
  result: Json | null;
}

export type Side = "train" | "train_dev" | "validation";
export type Columns = { [metric: string]: (number | null)[] };
export type Curves = { [side in Side]?: Columns | null } & {
  epoch: number[];
  best_epoch: number | null;
};
export type Epoch = { [side in Side]?: Scores | null } & {
  epoch: number;
  best_epoch: number | null;
};

export type Gap = { level: string; value: number | null; interval: Interval | null };
export type Remedy = { action: string; detail: string; job?: Json; threshold?: number };
export type OtherSplit = { by: string; columns: string[]; detail: string; job: Json };

export interface Losses {
  baseline: number;
  reference: number | null;
  train: number;
  train_dev?: number;
  validation: number | null;
}

export interface Diagnosis {
  verdict: string;
  summary: string;
  metric: string;
  losses: Losses;
  cross_validation?: { folds: number; rows: number; losses: Losses; bias: Gap; variance: Gap };
  bias: Gap;
  variance: Gap;
  findings: Note[];
  remedies: Remedy[];
  other_splits?: OtherSplit[];
  refit?: Json | null;
}

export interface Evaluation {
  rows: number;
  classes?: string[];
  confusion?: number[][];
  residuals?: Record<"min" | "p05" | "p25" | "median" | "p75" | "p95" | "max", number>;
  importance?: { column: string; loss_increase: number }[];
  warnings: Note[];
}

export type Sample = { actual: number[]; predicted: number[]; plane: (number | null)[][] };

export interface Fit {
  features: string[];
  classes: string[];
  validation: Evaluation | null;
  train_sample: Sample;
  validation_sample: Sample;
}

export interface Predictions {
  predictions: (string | number | null)[];
  classes?: string[];
  probabilities?: number[][];
  keep?: { [column: string]: (string | number | null)[] };
  warnings: Note[];
}

export interface Axis {
  label: string;
  range: Interval;
  log: boolean;
  ticks: { at: number; label: string }[];
}

export type Point = { x: number; y: number; interval?: Interval; label?: string; job_id?: string };
export type Series = { name: string; role: string; mark: string; points: Point[] };

export interface Figure {
  title: string;
  x: Axis;
  y: Axis;
  series: Series[];
  zones: { name: string; role: string; from: number; to: number }[];
}

export interface Worker {
  id: string;
  name: string;
  remote: boolean;
  slots: number;
  version: string;
  last_seen_at: string;
  running: { job_id: string; name: string | null; epoch: number; epochs: number }[];
}
