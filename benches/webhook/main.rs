//! What the webhook costs, each figure beside a baseline from the same run. See docs/performance.md.
//!
//! Arguments name the sections to run. With none, all run but the soak.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a broken benchmark stops")]

mod api_server;
mod floor;
mod load;
mod memory;
mod overload;
mod speed;

fn main() {
    let runtime = churnguard::cli::serve::runtime().unwrap();
    let mut sections: Vec<_> = std::env::args().skip(1).collect();
    sections.retain(|argument| argument != "--bench");
    if sections.is_empty() {
        let all = ["cpu", "latency", "memory", "overload", "api-server"];
        sections.extend(all.map(String::from));
    }
    runtime.block_on(async {
        for section in sections {
            match section.as_str() {
                "cpu" => speed::cpu().await,
                "latency" => speed::latency().await,
                "memory" => memory::at_the_caps().await,
                "overload" => overload::run().await,
                "api-server" => Box::pin(api_server::run()).await,
                "soak" => memory::soak().await,
                floor::ARGUMENT => floor::serve().await,
                _ => panic!("there is no section named {section}"),
            }
        }
    });
}
