//! Makes a client that takes a token file as kubectl does.

use std::fs;

use kube::{Client, Config};

/// kube would send the newline that ends a token file, and no header may hold one. Such a token is
/// handed over trimmed, so it is read anew only by the next client.
pub fn new_client(mut config: Config) -> kube::Result<Client> {
    let user = &mut config.auth_info;
    if user.token.is_none()
        && let Some(Ok(text)) = user.token_file.as_ref().map(fs::read_to_string)
        && text.trim() != text
    {
        user.token = Some(text.trim().into());
    }
    Client::try_from(config)
}
