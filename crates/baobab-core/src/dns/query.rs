//! Asks a DNS server what it serves, and compares that with a zone.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RData, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::{Data, Zone, within};

const PATIENCE: Duration = Duration::from_secs(1);
const TRIES: usize = 3;
const AT_ONCE: usize = 16;

type Answer<T> = Result<T, Box<dyn std::error::Error>>;

async fn ask(server: SocketAddr, name: &str, kind: &str) -> Answer<Message> {
    let mut message = Message::query();
    message.add_query(Query::query(Name::from_ascii(format!("{name}."))?, kind.parse::<RecordType>()?));
    let request = message.to_vec()?;
    for _ in 0..TRIES {
        if let Ok(reply) = tokio::time::timeout(PATIENCE, exchange(server, &request)).await {
            return reply;
        }
    }
    Err("no answer".into())
}

async fn exchange(server: SocketAddr, request: &[u8]) -> Answer<Message> {
    let any: SocketAddr =
        if server.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() };
    let socket = UdpSocket::bind(any).await?;
    socket.connect(server).await?;
    socket.send(request).await?;
    let mut reply = vec![0; 4096];
    let length = socket.recv(&mut reply).await?;
    let message = Message::from_vec(&reply[..length])?;
    if !message.metadata.truncation {
        return Ok(message);
    }
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&[&(request.len() as u16).to_be_bytes(), request].concat()).await?;
    reply.resize(stream.read_u16().await?.into(), 0);
    stream.read_exact(&mut reply).await?;
    Ok(Message::from_vec(&reply)?)
}

fn text(name: &Name) -> String {
    name.to_ascii().trim_end_matches('.').to_lowercase()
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
pub async fn serial(server: SocketAddr, zone: &Zone) -> Result<Option<u32>, String> {
    let reply = ask(server, &zone.name, "SOA").await.map_err(|error| error.to_string())?;
    Ok(reply.answers.iter().filter(|_| reply.metadata.authoritative).find_map(|record| match &record.data {
        RData::SOA(soa) if text(&record.name) == zone.name && text(&soa.rname) == zone.mailbox => Some(soa.serial),
        _ => None,
    }))
}

/// Each way in which the server's answers differ from the zone, or why it could not be asked. A server that
/// is fed from the inventory's records has no SOA or NS of baobab's, and needs none.
pub async fn differences(server: SocketAddr, zone: &Zone, expected_serial: u32) -> Result<Vec<String>, String> {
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
        let delegated = cuts.iter().any(|cut| within(name, cut));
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
