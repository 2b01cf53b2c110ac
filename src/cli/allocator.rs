//! Makes freed memory go back to the system, so that the memory budget bounds the resident size.

/// Left alone, glibc raises both thresholds with each large block that is freed, up to 32 and 64 MiB, and
/// then keeps that much in each arena. It also makes eight arenas a core, and the most that each ever held
/// counts against a limit on the process's data.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn release_freed_memory() {
    // SAFETY: `mallopt` takes two integers, and this runs before there is a second thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_ARENA_MAX, fitwell_engine::cores().try_into().unwrap_or(i32::MAX));
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn release_freed_memory() {}
