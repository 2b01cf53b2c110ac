//! Prints one core's peak GFLOP/s in each precision, as JSON.

use fitwell_engine::peak_gflops;

fn main() {
    println!("{}", serde_json::json!({"f32": peak_gflops(false), "bf16": peak_gflops(true)}));
}
