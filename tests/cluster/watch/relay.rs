//! A TCP relay on loopback in front of the API server, to cut one client's connections and nobody else's.

use std::path::PathBuf;

use serde_json::json;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::kubeconfig_with;
use crate::harness::{Actor, Plane, Port};

pub struct Relay {
    /// The actor's, leading through the relay.
    pub kubeconfig: PathBuf,
    port: Port,
    api_server: String,
    frozen: watch::Sender<bool>,
    task: Option<AbortOnDropHandle<()>>,
}

impl Relay {
    pub async fn start(plane: &Plane, actor: &Actor) -> Self {
        let port = Port::reserve();
        let url = format!("https://{}", port.addr());
        let kubeconfig =
            kubeconfig_with(actor, |config| config["clusters"][0]["cluster"]["server"] = json!(url));
        let mut relay = Self {
            kubeconfig,
            port,
            api_server: plane.url().replace("https://", ""),
            frozen: watch::Sender::new(false),
            task: None,
        };
        relay.mend().await;
        relay
    }

    /// Closes every connection, and refuses new ones.
    pub async fn cut(&mut self) {
        let task = self.task.take().unwrap();
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
    }

    /// While frozen, connections stay open and carry nothing, as after a change of network. None of them recovers.
    pub fn set_frozen(&self, frozen: bool) {
        self.frozen.send_replace(frozen);
    }

    pub async fn mend(&mut self) {
        let (listener, api_server) =
            (TcpListener::bind(self.port.addr()).await.unwrap(), self.api_server.clone());
        let frozen = self.frozen.subscribe();
        self.task = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (mut client, _) = listener.accept().await.unwrap();
                let mut server = TcpStream::connect(&api_server).await.unwrap();
                let mut frozen = frozen.clone();
                connections.spawn(async move {
                    tokio::select! {
                        biased;
                        () = async { drop(frozen.wait_for(|frozen| *frozen).await) } => std::future::pending().await,
                        _ = copy_bidirectional(&mut client, &mut server) => {}
                    }
                });
            }
        })));
    }
}
