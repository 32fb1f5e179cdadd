//! The HTTP server of every command that stays up.

use anyhow::Context;
use axum::{Router, serve::Listener};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::net::TcpListener;

pub async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Never ends.
pub async fn answer(mut listener: TcpListener, router: Router) -> anyhow::Result<()> {
    let mut server = auto::Builder::new(TokioExecutor::new());
    // HTTP/2's own frames are of 16 KiB, which costs a Flight stream a read and a wake for each.
    server.http2().max_frame_size(1 << 20).initial_stream_window_size(8 << 20).initial_connection_window_size(16 << 20);
    loop {
        let (connection, _) = Listener::accept(&mut listener).await;
        drop(connection.set_nodelay(true));
        let (server, service) = (server.clone(), TowerToHyperService::new(router.clone()));
        tokio::spawn(async move { server.serve_connection_with_upgrades(TokioIo::new(connection), service).await });
    }
}
