//! A server that takes only TLS.

use callboard::prelude::*;

use super::Server;
use crate::cluster::{Task, open, refusal, task};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_server_s_certificate_is_checked_and_the_client_can_show_one() {
    let server = Server::start();
    let save = |name: &str, text: String| {
        let path = server.folder.join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))
            .unwrap();
        path.display().to_string()
    };
    let [(chain, key), (own_chain, own_key)] = ["localhost", "client"].map(|name| {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut details = rcgen::CertificateParams::new([name.into()]).unwrap();
        details.distinguished_name.push(rcgen::DnType::CommonName, format!("a test of {name}"));
        let chain = save(&format!("{name}.crt"), details.self_signed(&key).unwrap().pem());
        (chain, save(&format!("{name}.key"), key.serialize_pem()))
    });
    save("data/pg_hba.conf", "hostssl all all all scram-sha-256 clientcert=verify-ca".into());
    server.configure(&format!(
        "ssl = on\nssl_cert_file = '{chain}'\nssl_key_file = '{key}'\nssl_ca_file = '{own_chain}'"
    ));
    server.control("restart").unwrap();

    let (by_address, own) = (server.url(), format!("sslcert={own_chain}&sslkey={own_key}"));
    let by_name = by_address.replace("127.0.0.1", "localhost");
    for (url, expected) in [
        (by_name.clone(), "no encryption"),
        (format!("{by_name}?sslmode=require&{own}"), "UnknownIssuer"),
        (format!("{by_address}?sslrootcert={chain}&{own}"), "not valid for name"),
        (format!("{by_name}?sslrootcert={chain}"), "requires a valid client certificate"),
    ] {
        let error = refusal(Child::new(Engine::at(url))).await;
        assert!(error.contains(expected), "{error}");
    }
    let (_system, space) = open(&format!("{by_name}?sslrootcert={chain}&{own}")).await;
    space.write(&task(1)).await.unwrap();
    assert_eq!(space.read(Task::any()).await, Ok(Some(task(1))));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_authority_in_the_url_takes_the_place_of_the_system_s() {
    let folder = tempfile::tempdir().unwrap();
    let setting = format!("SSL_CERT_FILE={}", folder.path().join("system.crt").display());
    crate::process::under(&["env", &setting], || {
        let server = Server::start();
        let [public, private] =
            [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
        let (key, other) = (server.folder.join("data/server.key"), server.folder.join("other.crt"));
        std::fs::write(std::env::var("SSL_CERT_FILE").unwrap(), public.cert.pem()).unwrap();
        std::fs::write(server.folder.join("data/server.crt"), public.cert.pem()).unwrap();
        std::fs::write(&key, public.signing_key.serialize_pem()).unwrap();
        std::fs::set_permissions(key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        std::fs::write(&other, private.cert.pem()).unwrap();
        server.configure("ssl = on");
        server.control("restart").unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let _trusted = open(&format!("{}?sslrootcert=system", server.url())).await;
            let pinned = format!("{}?sslrootcert={}", server.url(), other.display());
            let error = refusal(Child::new(Engine::at(pinned))).await;
            assert!(error.contains("invalid peer certificate"), "{error}");
        });
    });
}
