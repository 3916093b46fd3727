//! Asks a DNS server what it serves, and compares that with a zone.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use hickory_net::client::Client;
use hickory_net::proto::op::{DnsRequestOptions, DnsResponse, Message, Query};
use hickory_net::proto::rr::{Name, RData, RecordType};
use hickory_net::runtime::TokioRuntimeProvider;
use hickory_net::tcp::TcpClientStream;
use hickory_net::udp::UdpClientStream;
use hickory_net::xfer::{DnsHandle, FirstAnswer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::{Data, Zone, upward};

const PATIENCE: Duration = Duration::from_secs(3);
const AT_ONCE: usize = 16;

type Answer = Result<DnsResponse, Box<dyn std::error::Error>>;

/// Where a server is asked.
#[derive(Debug, Clone, Copy)]
pub struct Endpoint<'a> {
    pub address: SocketAddr,
    /// In a rehearsal the address is the copy's, and only its hub can ask there. This is the hub's socket.
    pub relay: Option<&'a Path>,
}

impl From<SocketAddr> for Endpoint<'_> {
    fn from(address: SocketAddr) -> Self {
        Self { address, relay: None }
    }
}

impl std::fmt::Display for Endpoint<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.address.fmt(f)
    }
}

/// `rehearsal/hub.py` is the other end.
async fn ask_through(relay: &Path, server: SocketAddr, query: Query) -> Answer {
    let (mut question, mut answer) = (Message::query(), Vec::new());
    question.add_query(query);
    let mut stream = UnixStream::connect(relay).await?;
    stream
        .write_all(&[format!("{} {}\n", server.ip(), server.port()).into_bytes(), question.to_vec()?].concat())
        .await?;
    stream.shutdown().await?;
    stream.read_to_end(&mut answer).await?;
    match answer.split_first() {
        Some((b'+', answer)) => Ok(DnsResponse::from_buffer(answer.into())?),
        _ => Err(String::from_utf8_lossy(&answer).trim_start_matches('-').into()),
    }
}

/// Asks the server for what it holds itself, and again over TCP if the answer doesn't fit a datagram.
async fn ask(Endpoint { address: server, relay }: Endpoint<'_>, name: &str, kind: &str) -> Answer {
    // As bytes, since a name that is no host's may hold more than the parser of text takes.
    let query = Query::query(Name::from_labels(name.split('.').map(str::as_bytes))?, kind.parse::<RecordType>()?);
    if let Some(relay) = relay {
        return ask_through(relay, server, query).await;
    }
    let mut options = DnsRequestOptions::default();
    options.recursion_desired = false;
    let udp = UdpClientStream::builder(server, TokioRuntimeProvider::new()).with_timeout(Some(PATIENCE)).build();
    let (client, exchange) = Client::<TokioRuntimeProvider>::from_sender(udp);
    tokio::spawn(exchange);
    let reply = client.lookup(query.clone(), options).first_answer().await?;
    if !reply.metadata.truncation {
        return Ok(reply);
    }
    let (stream, handle) = TcpClientStream::new(server, None, Some(PATIENCE), TokioRuntimeProvider::new());
    let (client, exchange) = Client::<TokioRuntimeProvider>::with_timeout(stream.await?, handle, PATIENCE);
    tokio::spawn(exchange);
    Ok(client.lookup(query, options).first_answer().await?)
}

fn text(name: &Name) -> String {
    name.iter().map(String::from_utf8_lossy).collect::<Vec<_>>().join(".").to_lowercase()
}

fn data(served: &RData) -> Option<Data> {
    let utf8 = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Some(match served {
        RData::NS(name) => Data::Ns(text(name)),
        RData::CNAME(name) => Data::Cname(text(name)),
        RData::PTR(name) => Data::Ptr(text(name)),
        RData::MX(mx) => Data::Mx(mx.preference, text(&mx.exchange)),
        RData::SRV(srv) => Data::Srv([srv.priority, srv.weight, srv.port], text(&srv.target)),
        RData::TXT(txt) => Data::Txt(utf8(&txt.txt_data.concat())),
        RData::CAA(caa) => Data::Caa(caa.flags(), caa.tag.to_lowercase(), utf8(&caa.value)),
        other => Data::Address(other.ip_addr()?),
    })
}

/// The serial that a server has for the zone, if it serves it from one of baobab's files.
pub async fn serial(server: Endpoint<'_>, zone: &Zone) -> Result<Option<u32>, String> {
    let reply = ask(server, &zone.name, "SOA").await.map_err(|error| error.to_string())?;
    Ok(reply.answers.iter().filter(|_| reply.metadata.authoritative).find_map(|record| match &record.data {
        RData::SOA(soa) if text(&record.name) == zone.name && text(&soa.rname) == zone.mailbox => Some(soa.serial),
        _ => None,
    }))
}

/// Whether the server answers for an address in the zone: its own if that is there, which it has always had.
pub async fn serves(server: Endpoint<'_>, zone: &Zone, host: &str) -> Result<bool, String> {
    let own = super::qualify(host, &zone.name);
    let addresses = zone.records.iter().filter(|record| matches!(record.data, Data::Address(_)));
    let (name, kind) = match addresses.min_by_key(|record| record.name != own) {
        Some(record) => (&record.name, record.data.kind()),
        None => (&zone.name, "SOA"),
    };
    Ok(!ask(server, name, kind).await.map_err(|error| error.to_string())?.answers.is_empty())
}

/// Each way in which the server's answers differ from the zone, or why it could not be asked. A server that
/// is fed from the inventory's records has no SOA or NS of baobab's, and needs none.
pub async fn differences(server: Endpoint<'_>, zone: &Zone, expected_serial: u32) -> Result<Vec<String>, String> {
    let served_serial = serial(server, zone).await?;
    let mut sets: BTreeMap<(&str, &str), BTreeSet<Data>> = BTreeMap::new();
    for record in &zone.records {
        sets.entry((&record.name, record.data.kind())).or_default().insert(record.data.clone());
    }
    if served_serial.is_none() {
        sets.remove(&(zone.name.as_str(), "NS"));
    }
    let cuts = &zone.cuts();
    let compare = async |((name, kind), expected): ((&str, &str), BTreeSet<Data>)| {
        let reply = ask(server, name, kind).await.map_err(|error| error.to_string())?;
        // At a delegation the parent's records come as a referral. An answer there is the child's, cached.
        let delegated = upward(name).any(|above| cuts.contains(above));
        let records = reply.all_sections().take(if delegated { usize::MAX } else { reply.answers.len() });
        let records = records.filter(|record| text(&record.name) == name).filter_map(|record| data(&record.data));
        let served: BTreeSet<Data> = records.filter(|data| data.kind() == kind).collect();
        let show = |set: &BTreeSet<Data>| if set.is_empty() { "nothing".into() } else { crate::names::list(set) };
        let agrees = served == expected || (delegated && !reply.answers.is_empty());
        Ok::<_, String>(
            (!agrees).then(|| format!("{name} {kind}: serves {}, should be {}", show(&served), show(&expected))),
        )
    };
    let found: Vec<Option<String>> = stream::iter(sets).map(compare).buffered(AT_ONCE).try_collect().await?;
    let stale = served_serial.filter(|served| *served != expected_serial);
    let stale = stale.map(|served| format!("{} SOA: serves serial {served}, should be {expected_serial}", zone.name));
    Ok(found.into_iter().flatten().chain(stale).collect())
}
