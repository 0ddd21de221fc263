//! `Turns` against a list that is searched from end to end.

use callboard::priority::{Order, Priority, Seat, Turns};

/// Shares are powers of two, so that the model's times are exact.
struct Modelled {
    seat: Seat,
    name: u32,
    rank: i16,
    shares: f64,
    penalised: bool,
    awake: bool,
    time: f64,
}

#[test]
fn turns_match_a_simple_model() {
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
                    let (seat, time) =
                        (turns.add(priority, name).unwrap(), clocks[rank as usize] + 0.5 / shares);
                    let (penalised, awake) = (false, true);
                    model.push(Modelled { seat, name, rank, shares, penalised, awake, time });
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
                    (member.awake, member.time) =
                        (true, member.time.max(clocks[member.rank as usize]));
                }
                (7, _) => {
                    for seat in &gone {
                        turns.sleep(*seat);
                        assert!(!turns.gave(*seat) && turns.remove(*seat).is_none());
                    }
                }
                _ => {
                    let awake = model.iter().filter(|member| member.awake);
                    let best = awake.map(|member| (-member.rank, member.time.to_bits())).min();
                    let Some((seat, name)) = turns.whose() else {
                        assert_eq!(best, None, "seed {seed}");
                        continue;
                    };
                    let member = model.iter_mut().find(|member| member.name == *name).unwrap();
                    assert!(member.awake, "seed {seed}");
                    assert_eq!(Some((-member.rank, member.time.to_bits())), best, "seed {seed}");
                    let empty = rng.u8(..4) == 0;
                    let changed = if empty { turns.was_empty(seat) } else { turns.gave(seat) };
                    assert_eq!(changed, std::mem::replace(&mut member.penalised, empty) != empty);
                    let shares = if empty { member.shares / 4.0 } else { member.shares };
                    assert_eq!(turns.shares(seat), Some(shares));
                    clocks[member.rank as usize] = member.time.max(clocks[member.rank as usize]);
                    member.time += 1.0 / shares;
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
