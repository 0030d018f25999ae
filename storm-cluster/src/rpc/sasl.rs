//! The messages of Thrift's SASL handshake: a status, a length and a payload.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::Fault;
use super::thrift::encode_length;

/// A Kerberos token has under 64 KiB.
const MAX_PAYLOAD: u32 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Status {
    Start = 1,
    Ok = 2,
    Complete = 5,
}

pub(super) async fn send(
    socket: &mut (impl AsyncWrite + Unpin),
    status: Status,
    payload: &[u8],
) -> Result<(), Fault> {
    let mut message = vec![status as u8];
    encode_length(payload.len(), &mut message);
    message.extend(payload);
    Ok(socket.write_all(&message).await?)
}

/// Gives the payload of the next message, which must have the status `expected`.
pub(super) async fn receive(
    socket: &mut (impl AsyncRead + Unpin),
    expected: Status,
) -> Result<Vec<u8>, Fault> {
    const BAD: u8 = 3;
    const ERROR: u8 = 4;
    let status = socket.read_u8().await?;
    if ![expected as u8, BAD, ERROR].contains(&status) {
        return Err(Fault::Malformed(format!(
            "it has sent the SASL status {status}, not {}",
            expected as u8
        )));
    }
    let length = socket.read_u32().await?;
    if length > MAX_PAYLOAD {
        return Err(Fault::Malformed(format!(
            "its SASL message has {length} bytes"
        )));
    }
    let mut payload = vec![0; length as usize];
    socket.read_exact(&mut payload).await?;
    match status {
        BAD | ERROR => Err(Fault::Authentication(format!(
            "the server says `{}`",
            String::from_utf8_lossy(&payload).escape_debug()
        ))),
        _ => Ok(payload),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzzing;

    fn received(mut bytes: &[u8], expected: Status) -> String {
        let read = futures_util::FutureExt::now_or_never(receive(&mut bytes, expected));
        format!("{:?}", read.unwrap())
    }

    #[tokio::test]
    async fn a_message_is_read_or_its_fault_is_named() {
        let mut sent = Vec::new();
        send(&mut sent, Status::Complete, &[7]).await.unwrap();
        assert_eq!(received(&sent, Status::Complete), "Ok([7])");
        assert!(received(&sent, Status::Start).contains("status 5, not 1"));
        for (bytes, expected) in [
            (&b"\x03\0\0\0\x02no"[..], "the server says `no`"),
            (b"\x02\x7f\0\0\0", "has 2130706432 bytes"),
            (b"\x02\0\0\0\x09short", "closed the connection"),
        ] {
            assert!(received(bytes, Status::Ok).contains(expected), "{expected}");
        }
    }

    proptest! {
        #![proptest_config(fuzzing::config())]

        #[test]
        fn a_damaged_message_is_read_within_the_caps(damage in fuzzing::any_damage()) {
            damage.check(b"\x02\0\0\0\x05token", |bytes| received(bytes, Status::Ok).starts_with("Ok"));
        }

        #[test]
        fn only_a_whole_message_is_accepted(status in 0..7_u8, length in 0..40_u32, rest: Vec<u8>) {
            let bytes = [&[status][..], &length.to_be_bytes(), &rest].concat();
            let is_whole = status == 2 && length as usize <= rest.len();
            prop_assert_eq!(received(&bytes, Status::Ok).starts_with("Ok"), is_whole);
        }
    }
}
