//! The service, tested as its users meet it: the real binary, over HTTP, on a real database.
//! One module a feature, all in this binary so that it links once.

mod bad_input;
mod chosen_splits;
mod command_line;
mod conventions;
mod cost;
mod damage;
mod data_directory;
mod datasets;
mod defaults;
mod diagnosis;
mod faults;
mod features;
mod files;
mod following;
mod guards;
mod harness;
mod images;
mod jobs;
mod memory;
mod models;
mod page;
mod plots;
mod splits;
mod stopping;
mod studies;
mod study_results;
mod tuned;
mod verdicts;
mod workers;
