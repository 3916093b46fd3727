//! A rehearsal's one way out: an HTTP proxy on a Unix socket, for the package mirror and `rehearsal.allow`.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::HOST;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, UnixListener};
use tokio::task::{JoinHandle, JoinSet};
use url::Url;

use crate::config::Rehearsal;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::files;

/// Inside, on each host's loopback. It is above the ports that the kernel hands out.
pub const PORT: u16 = 63128;
/// The hosts always name this, and the proxy puts `rehearsal.mirror` in its place.
const DEBIAN: &str = "deb.debian.org";
const SECURITY: &str = "security.debian.org";
const SUITE: &str = "trixie";
const PATIENCE: Duration = Duration::from_secs(15);
const MIRRORS_PATIENCE: Duration = Duration::from_secs(5);

type Reply = Response<Either<Incoming, Full<Bytes>>>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Rules {
    pub settings: Rehearsal,
    /// The real lab's, to which not even an allowed name may lead.
    pub barred: BTreeSet<IpAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    NotAllowed,
    InTheLab,
}

#[derive(Debug, PartialEq)]
struct Target {
    name: String,
    port: u16,
    /// With the query.
    path: String,
    is_mirror: bool,
}

impl Target {
    fn of(uri: &Uri) -> Option<Self> {
        let name = uri.host()?.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
        let path = uri.path_and_query().map_or("/", |path| path.as_str()).into();
        Some(Self { name, port: uri.port_u16().unwrap_or(80), path, is_mirror: false })
    }

    fn shown(&self) -> String {
        if [80, 443].contains(&self.port) { self.name.clone() } else { format!("{}:{}", self.name, self.port) }
    }
}

impl Rules {
    /// Where a request goes, if anywhere.
    fn route(&self, method: &Method, asked: Target) -> Option<Target> {
        let only_reads = [Method::GET, Method::HEAD].contains(method) && asked.port == 80;
        let is_debians = [DEBIAN, SECURITY].contains(&asked.name.as_str());
        let mirrored = match &self.settings.mirror {
            Some(mirror) if only_reads && asked.name == DEBIAN => within(mirror, &asked.path),
            Some(_) => None,
            None if is_debians && (only_reads || (method == Method::CONNECT && asked.port == 443)) => {
                return Some(Target { is_mirror: true, ..asked });
            }
            None => None,
        };
        mirrored.or(self.settings.allow.iter().any(|entry| entry.covers(&asked.name, asked.port)).then_some(asked))
    }

    /// The name is resolved once, so that what is judged is what is dialled.
    async fn addresses(&self, target: &Target) -> std::io::Result<Option<Vec<SocketAddr>>> {
        let found: Vec<SocketAddr> = tokio::net::lookup_host((target.name.as_str(), target.port)).await?.collect();
        let is_barred = found.iter().any(|address| self.barred.contains(&address.ip().to_canonical()));
        Ok((target.is_mirror || !is_barred).then_some(found))
    }
}

/// A path of Debian's archive on the mirror, unless it leads out of the mirror's folder.
fn within(mirror: &Url, path: &str) -> Option<Target> {
    let url = Url::parse(&format!("{mirror}{}", path.strip_prefix("/debian/")?)).ok()?;
    let target = Target::of(&url.as_str().parse().ok()?)?;
    url.as_str().starts_with(mirror.as_str()).then_some(Target { is_mirror: true, ..target })
}

/// The hosts' apt sources, or why the mirror is of no use. apt fails whole over one source that it can't reach.
pub async fn sources(settings: &Rehearsal) -> std::result::Result<String, Problem> {
    let mirror = settings.mirror.as_ref().map_or(format!("http://{DEBIAN}/debian/"), Url::to_string);
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(MIRRORS_PATIENCE));
    let request = config.build().new_agent().head(format!("{mirror}dists/{SUITE}/Release"));
    if let Err(error) = tokio::task::spawn_blocking(move || request.call().map(drop)).await.expect("no panic") {
        let unreached = problem("the package mirror was not reached, so the hosts have only the image's packages");
        return Err(unreached.at(format!("{mirror}: {error}")));
    }
    let source = |path: &str, suites: String| {
        let keyring = "Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg";
        format!("Types: deb\nURIs: http://{DEBIAN}/{path}\nSuites: {suites}\nComponents: main\n{keyring}\n\n")
    };
    Ok(match settings.mirror {
        Some(_) => source("debian", SUITE.into()),
        None => {
            source("debian", format!("{SUITE} {SUITE}-updates"))
                + &source("debian-security", format!("{SUITE}-security"))
        }
    })
}

struct Shared {
    rules: Rules,
    refused: Mutex<BTreeMap<Refusal, BTreeSet<String>>>,
}

/// It serves until it is dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub fn start(socket: &Path, rules: Rules) -> Result<Self> {
        files::remove(socket)?;
        let (listener, shared) = (UnixListener::bind(socket)?, Arc::new(Shared { rules, refused: Mutex::default() }));
        Ok(Self { task: tokio::spawn(serve(listener, shared.clone())), shared })
    }

    pub fn refusals(&self) -> Vec<Problem> {
        let describe = |(why, names): (&Refusal, &BTreeSet<String>)| {
            let refused = problem(format!("the proxy refused {}", crate::names::list(names)));
            match why {
                Refusal::NotAllowed => refused.hint("list what the playbooks need under rehearsal.allow"),
                Refusal::InTheLab => refused.at("that leads to a host of the real lab, whatever rehearsal.allow says"),
            }
        };
        self.shared.refused.lock().expect("no panic").iter().map(describe).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(listener: UnixListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request| {
            let shared = shared.clone();
            async move {
                let reply = shared.answer(request).await;
                Ok::<_, Infallible>(reply.unwrap_or_else(|error| plain(StatusCode::BAD_GATEWAY, error.to_string())))
            }
        });
        let connection = hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connections.spawn(connection.with_upgrades());
        while connections.try_join_next().is_some() {}
    }
}

fn plain(status: StatusCode, text: String) -> Reply {
    let mut reply = Response::new(Either::Right(Full::from(text)));
    *reply.status_mut() = status;
    reply
}

impl Shared {
    fn refuse(&self, why: Refusal, name: String) -> Reply {
        let text = format!("baobab's rehearsal may not reach {name}\n");
        self.refused.lock().expect("no panic").entry(why).or_default().insert(name);
        plain(StatusCode::FORBIDDEN, text)
    }

    async fn answer(&self, mut request: Request<Incoming>) -> std::result::Result<Reply, Failure> {
        let asked = Target::of(request.uri()).ok_or("the request names no server")?;
        let name = asked.shown();
        let Some(target) = self.rules.route(request.method(), asked) else {
            return Ok(self.refuse(Refusal::NotAllowed, name));
        };
        let Some(addresses) = self.rules.addresses(&target).await? else {
            return Ok(self.refuse(Refusal::InTheLab, name));
        };
        let mut server = tokio::time::timeout(PATIENCE, TcpStream::connect(&addresses[..])).await??;
        if request.method() == Method::CONNECT {
            tokio::spawn(async move {
                let mut client = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
                tokio::io::copy_bidirectional(&mut client, &mut server).await.ok()
            });
            return Ok(plain(StatusCode::OK, String::new()));
        }
        // The header decides which site of a shared server answers, so it must be the name that was judged.
        let host = if target.port == 80 { target.name.clone() } else { format!("{}:{}", target.name, target.port) };
        request.headers_mut().insert(HOST, host.parse()?);
        *request.uri_mut() = target.path.parse()?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(server)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?.map(Either::Left))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, UnixStream};

    use super::*;
    use crate::config::Allowed;

    fn rules(mirror: Option<&str>, allow: &[&str], barred: &[&str]) -> Rules {
        let allow = allow.iter().map(|entry| Allowed::parse(entry).unwrap()).collect();
        let settings = Rehearsal { allow, mirror: mirror.map(|url| url.parse().unwrap()) };
        Rules { settings, barred: barred.iter().map(|ip| ip.parse().unwrap()).collect() }
    }

    #[test]
    fn a_request_goes_to_the_mirror_to_an_allowed_name_or_nowhere() {
        let own = Some("http://nas:3142/debian/");
        let table = [
            (None, "GET", "http://DEB.debian.org./debian/a", Some("deb.debian.org:80/debian/a")),
            (None, "CONNECT", "deb.debian.org:443", Some("deb.debian.org:443/")),
            (None, "CONNECT", "deb.debian.org:22", None),
            (None, "POST", "http://deb.debian.org/debian/a", None),
            (None, "GET", "http://deb.debian.org@other.example/", None),
            (None, "POST", "http://allowed.example/a?b", Some("allowed.example:80/a?b")),
            (None, "GET", "http://10.1.0.2/", None),
            (own, "GET", "http://deb.debian.org/debian/pool/a%2bb.deb", Some("nas:3142/debian/pool/a%2bb.deb")),
            (own, "GET", "http://deb.debian.org/debian/../admin", None),
            (own, "GET", "http://deb.debian.org/debian/%2e%2e/admin", None),
            (own, "DELETE", "http://deb.debian.org/debian/a", None),
            (own, "CONNECT", "deb.debian.org:443", None),
            (own, "GET", "http://nas:3142/debian/a", None),
        ];
        for (mirror, method, uri, expected) in table {
            let asked = Target::of(&uri.parse().unwrap()).unwrap();
            let target = rules(mirror, &["allowed.example"], &[]).route(&method.parse().unwrap(), asked);
            let shown = target.map(|target| format!("{}:{}{}", target.name, target.port, target.path));
            assert_eq!(shown.as_deref(), expected, "{method} {uri}");
        }
    }

    async fn read_until(stream: &mut (impl AsyncReadExt + Unpin), end: &str) -> String {
        let mut read = String::new();
        while !read.ends_with(end) {
            read.push(stream.read_u8().await.unwrap().into());
        }
        read
    }

    #[tokio::test]
    async fn a_tunnel_reaches_an_allowed_name_unless_that_is_a_host_of_the_lab() {
        let (folder, server) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (socket, name) =
            (folder.path().join("proxy"), format!("localhost:{}", server.local_addr().unwrap().port()));
        let connect = async || {
            let mut client = UnixStream::connect(&socket).await.unwrap();
            client.write_all(format!("CONNECT {name} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
            (read_until(&mut client, "\r\n\r\n").await, client)
        };
        for (rules, why) in
            [(rules(None, &[], &[]), "rehearsal.allow"), (rules(None, &[&name], &["127.0.0.1"]), "real lab")]
        {
            let proxy = Proxy::start(&socket, rules).unwrap();
            assert!(connect().await.0.starts_with("HTTP/1.1 403"));
            let said = format!("{:?}", proxy.refusals());
            assert!(said.contains(&format!("refused {name}")) && said.contains(why), "{said}");
        }

        let proxy = Proxy::start(&socket, rules(None, &[&name], &[])).unwrap();
        let (head, mut client) = connect().await;
        assert!(head.starts_with("HTTP/1.1 200"), "{head}");
        client.write_all(b"hello\n").await.unwrap();
        // The first connection that it ever got.
        assert_eq!(read_until(&mut server.accept().await.unwrap().0, "\n").await, "hello\n");
        assert!(proxy.refusals().is_empty());
    }
}
