//! Listen addresses: reading them from the command line, and binding them.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    str::FromStr,
};

use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

/// The kernel charges socket buffers to the pod, and would grow each to megabytes.
const RECEIVE_BUFFER: usize = 128 << 10;

#[derive(Debug, Clone, Copy)]
pub enum ListenAddress {
    One(SocketAddr),
    /// `:PORT`: every interface, in whichever IP families the kernel has.
    Everywhere(u16),
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(port) = text.strip_prefix(':').and_then(|port| port.parse().ok()) {
            return Ok(Self::Everywhere(port));
        }
        let addresses = text.to_socket_addrs().into_iter().flatten();
        let address = addresses.min_by_key(SocketAddr::is_ipv6);
        address.map(Self::One).ok_or("expected HOST:PORT, or :PORT for every interface")
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(address) => address.fmt(f),
            Self::Everywhere(port) => write!(f, ":{port}"),
        }
    }
}

impl ListenAddress {
    pub fn bind(self) -> io::Result<TcpListener> {
        match self {
            Self::One(address) => bind(address),
            Self::Everywhere(port) => bind((Ipv6Addr::UNSPECIFIED, port).into())
                .or_else(|_| bind((Ipv4Addr::UNSPECIFIED, port).into())),
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    TcpListener::from_std(socket.into())
}
