//! Accepts connections. `axum::serve` sets no timeout on a client that never finishes its headers.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a refused request's body is read and dropped. Closing a socket that has unread bytes
/// resets it, and the client would see that instead of the answer.
const LINGER: Duration = Duration::from_secs(5);

/// Serves until `stop`, then returns once the requests under way have been answered.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    client_timeout: Duration,
    stop: CancellationToken,
) {
    let connections = TaskTracker::new();
    // axum's `accept` outlasts errors, such as running out of file descriptors.
    while let Some((stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        connections.spawn(converse(stream, router.clone(), client_timeout, stop.clone()));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn converse(
    mut stream: TcpStream,
    router: Router,
    timeout: Duration,
    stop: CancellationToken,
) {
    // These fail only on a socket that is already dead, which the first read then finds.
    stream.set_nodelay(true).ok();
    // Drops a client that stops taking its answer.
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(&stream, timeout.as_millis() as u32).ok();

    let served = {
        let connection = (http1::Builder::new().timer(TokioTimer::new()))
            .header_read_timeout(timeout)
            .serve_connection(TokioIo::new(&mut stream), TowerToHyperService::new(router));
        let mut connection = std::pin::pin!(connection);
        match stop.run_until_cancelled(connection.as_mut()).await {
            Some(served) => served,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if served.is_ok() {
        let mut sink = tokio::io::sink();
        let drain = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut sink));
        stop.run_until_cancelled(drain).await;
    }
}
