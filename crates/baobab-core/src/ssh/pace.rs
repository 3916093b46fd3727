//! How long to wait between attempts at one host, and what their failures add up to.
//!
//! From OpenSSH 9.8, sshd charges a client's address 5 s for each failed login, and the debt runs down with the
//! clock. Once it is over 15 s, sshd drops every connection from there until it is paid. A login that is turned
//! away while the system boots counts too.

use std::time::Duration;

use super::Obstacle;

const PENALTY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Pace {
    failed_logins: u32,
    just_failed_login: bool,
    cause: Option<Obstacle>,
}

impl Pace {
    /// Takes in a failed attempt, and gives what stands in the way. Drops after a refusal may be its penalty.
    pub fn note(&mut self, obstacle: Obstacle) -> Obstacle {
        self.just_failed_login = matches!(obstacle, Obstacle::KeyRefused | Obstacle::TooManyKeys | Obstacle::Booting);
        if self.just_failed_login {
            self.failed_logins += 1;
        }
        let cause = match (&self.cause, obstacle) {
            (Some(refusal @ (Obstacle::KeyRefused | Obstacle::TooManyKeys)), Obstacle::Dropped) => refusal.clone(),
            (_, obstacle) => obstacle,
        };
        self.cause = Some(cause.clone());
        cause
    }

    /// The pause before the next attempt. The first refusals often pass at once, and the debt has room for them.
    pub fn pause(&self, waited: Duration) -> Duration {
        let usual = (waited / 8).clamp(Duration::from_millis(250), Duration::from_secs(3));
        match self.failed_logins {
            _ if !self.just_failed_login => usual,
            count @ (1 | 2) => usual.max(Duration::from_secs(count.into())),
            _ => PENALTY,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_logins_never_add_up_to_a_penalty() {
        for obstacle in [Obstacle::KeyRefused, Obstacle::Booting] {
            let (mut pace, mut waited, mut debt) = (Pace::default(), Duration::ZERO, Duration::ZERO);
            for _ in 0..100 {
                pace.note(obstacle.clone());
                debt += Duration::from_secs(5);
                // sshd 10.0 counts in whole seconds.
                assert!(debt < Duration::from_secs(14), "{obstacle}: {debt:?} after {waited:?}");
                let pause = pace.pause(waited);
                waited += pause;
                debt = debt.saturating_sub(pause);
            }
        }
    }

    #[test]
    fn what_sshd_does_not_penalise_is_tried_again_at_once() {
        let mut pace = Pace::default();
        pace.note(Obstacle::KeyRefused);
        for obstacle in [Obstacle::Dropped, Obstacle::PortClosed, Obstacle::CloudInit] {
            pace.note(obstacle);
            assert_eq!(pace.pause(Duration::ZERO), Duration::from_millis(250));
        }
    }

    #[test]
    fn a_refusal_outlasts_drops_but_not_a_restart() {
        use Obstacle::{Dropped, KeyRefused, PortClosed};
        let mut pace = Pace::default();
        let causes = [Dropped, KeyRefused, Dropped, Dropped, PortClosed, Dropped].map(|obstacle| pace.note(obstacle));
        assert_eq!(causes, [Dropped, KeyRefused, KeyRefused, KeyRefused, PortClosed, Dropped]);
    }
}
