//! Prints one core's peak GFLOP/s in f32 and in its fastest precision, as JSON.

use fitwell_engine::peak_gflops;

fn main() {
    println!("{}", serde_json::json!({"f32": peak_gflops(false), "auto": peak_gflops(true)}));
}
