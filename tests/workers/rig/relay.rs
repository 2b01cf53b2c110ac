//! Stands between a worker and its service, to add TLS, alter what passes, or cut the line.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

/// Text, and what it is replaced with on the way to the service. Both are of one length.
type Swap = Option<(&'static str, &'static str)>;

/// Dropping it breaks every connection.
pub struct Relay {
    pub url: String,
    _runtime: Runtime,
}

impl Relay {
    pub fn start(service: &str, tls: Option<rustls::ServerConfig>, swap: Swap) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (service, tls) = (service.to_owned(), tls.map(|tls| TlsAcceptor::from(Arc::new(tls))));
        runtime.spawn(async move {
            while let Ok((worker, _)) = listener.accept().await {
                let (service, tls) = (service.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => pass(tls.accept(worker).await?, &service, swap).await,
                        None => pass(worker, &service, swap).await,
                    }
                });
            }
        });
        Self { url, _runtime: runtime }
    }
}

async fn pass(worker: impl AsyncRead + AsyncWrite, service: &str, swap: Swap) -> io::Result<()> {
    let (mut from_service, mut to_service) = TcpStream::connect(service).await?.into_split();
    let (mut from_worker, mut to_worker) = tokio::io::split(worker);
    let requests = async {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = from_worker.read(&mut buffer).await? {
            let piece = &mut buffer[..length];
            if let Some((old, new)) = swap
                && let Some(at) = piece.windows(old.len()).position(|part| part == old.as_bytes())
            {
                piece[at..][..new.len()].copy_from_slice(new.as_bytes());
            }
            to_service.write_all(piece).await?;
        }
        Ok(())
    };
    tokio::select! {
        result = requests => result,
        result = tokio::io::copy(&mut from_service, &mut to_worker) => result.map(drop),
    }
}
