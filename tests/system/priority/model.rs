//! `Turns` against a list that is searched from end to end.

use callboard::priority::{Order, Priority, Seat, Turns};

/// Shares are powers of two, so that the model's times are exact.
#[derive(Clone, Copy)]
struct Modelled {
    seat: Seat,
    name: u32,
    rank: i16,
    /// Less the penalty, which is three quarters.
    shares: f64,
    penalised: bool,
    awake: bool,
    time: f64,
}

/// The times of the others that are awake with the same rank and shares.
fn times_of_its_like(model: &[Modelled], n: usize) -> impl Iterator<Item = f64> {
    let Modelled { name, rank, shares, .. } = model[n];
    let alike = model.iter().filter(move |other| (other.rank, other.shares) == (rank, shares));
    alike.filter(move |other| other.awake && other.name != name).map(|other| other.time)
}

/// Has a member fall in with its like: first if it is due first, or else last.
fn fall_in(model: &mut [Modelled], n: usize) {
    let time = model[n].time;
    if times_of_its_like(model, n).any(|other| other <= time) {
        model[n].time = times_of_its_like(model, n).fold(time, f64::max);
    }
    model[n].awake = true;
}

#[test]
fn turns_match_a_simple_model() {
    const INSTANT: f64 = 1.0 / (1 << 20) as f64;
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut turns = Turns::new(Order::Smooth);
        let (mut model, mut gone) = (Vec::<Modelled>::new(), Vec::new());
        let mut clocks = [0.0_f64; 3];
        for name in 0..600 {
            let some = rng.usize(..model.len().max(1));
            match (rng.u8(..20), model.get_mut(some)) {
                (0..2, _) | (_, None) => {
                    let (rank, shares) = (rng.i16(0..3), f64::from(1 << rng.u8(..6)));
                    let priority = Priority::shares(shares).ranked(rank).penalty(shares * 0.75);
                    let seat = turns.add(priority, name).unwrap();
                    let (time, last) = (clocks[rank as usize] + 0.5 / shares, model.len());
                    model.push(Modelled {
                        seat,
                        name,
                        rank,
                        shares,
                        penalised: false,
                        awake: true,
                        time,
                    });
                    fall_in(&mut model, last);
                }
                (2, Some(member)) => {
                    assert_eq!(turns.remove(member.seat), Some(member.name));
                    gone.push(model.swap_remove(some).seat);
                }
                (3..5, Some(member)) => {
                    turns.sleep(member.seat);
                    member.awake = false;
                }
                (5..7, Some(member)) if !member.awake => {
                    turns.wake(member.seat);
                    member.time =
                        member.time.max(clocks[member.rank as usize] - INSTANT / member.shares);
                    fall_in(&mut model, some);
                }
                (7, _) => {
                    for seat in &gone {
                        turns.sleep(*seat);
                        assert!(!turns.gave(*seat) && turns.remove(*seat).is_none());
                    }
                }
                _ => {
                    let due = |member: &Modelled| (-member.rank, member.time.to_bits());
                    let first = model.iter().filter(|member| member.awake).map(due).min();
                    let dealt = turns.whose().map(|(_, name)| *name);
                    let n =
                        model.iter().position(|member| member.awake && Some(member.name) == dealt);
                    assert_eq!(n.map(|n| due(&model[n])), first, "seed {seed}");
                    let Some(n) = n else { continue };

                    let (member, empty) = (&mut model[n], rng.u8(..4) == 0);
                    let changed =
                        if empty { turns.was_empty(member.seat) } else { turns.gave(member.seat) };
                    assert_eq!(changed, std::mem::replace(&mut member.penalised, empty) != empty);
                    let clock = &mut clocks[member.rank as usize];
                    *clock = member.time.max(*clock);
                    member.time += 1.0 / member.shares;
                    model[n].time = times_of_its_like(&model, n).fold(model[n].time, f64::max);
                    if changed {
                        let (member, factor) = (&mut model[n], if empty { 4.0 } else { 0.25 });
                        member.shares /= factor;
                        member.time = *clock + (member.time - *clock) * factor;
                        fall_in(&mut model, n);
                    }
                    assert_eq!(turns.shares(model[n].seat), Some(model[n].shares));
                }
            }
            assert_eq!(turns.len(), model.len());
        }
    }
}

#[test]
fn nobody_waits_longer_than_the_shares_allow() {
    for seed in 0..50 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let shares: Vec<_> = (0..rng.usize(2..12)).map(|_| 0.5 + rng.f64() * 40.0).collect();
        let mut turns = Turns::new(Order::Smooth);
        for (n, shares) in shares.iter().enumerate() {
            turns.add(*shares, n).unwrap();
        }
        // For each member, the turns that each other has had since its own last one.
        let mut passed = vec![vec![0.0; shares.len()]; shares.len()];
        for _ in 0..2000 {
            let (seat, &mut n) = turns.whose().unwrap();
            turns.gave(seat);
            for (waiting, passed) in passed.iter_mut().enumerate() {
                passed[n] += 1.0;
                assert!(passed[n] <= (shares[n] / shares[waiting]).ceil(), "seed {seed}");
            }
            passed[n].fill(0.0);
        }
    }
}

#[test]
fn the_fewest_shares_stay_exact_for_as_long_as_it_runs() {
    let mut turns = Turns::new(Order::Smooth);
    let least = Priority::shares(1e-6).penalty(1e-6);
    let seats = [turns.add(least, 0).unwrap(), turns.add(least, 1).unwrap()];
    turns.add(Priority::rank(-1), 2).unwrap();
    // Such strides use up the line of virtual time every few thousand turns.
    for turn in 0..20_000 {
        assert_eq!(turns.whose().unwrap().0, seats[turn % 2]);
        turns.was_empty(seats[turn % 2]);
    }
}
