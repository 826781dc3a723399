! Calls VUMAT as Abaqus/Explicit does, in the default kind of real. Its first call, with a made-up
! strain, gives the moduli.
subroutine step
  use job
  implicit none
  integer, parameter :: order(6) = [1, 2, 3, 4, 6, 5]
  real, parameter :: halved(6) = [1., 1., 1., .5, .5, .5]
  real, dimension(n, 3 + nshr) :: strain, U0, U1, old_stress, stress
  real :: old_state(n, nstatv), new_state(n, nstatv), whole(n, 2), lost(n, 2), spare(n, 9)
  integer :: p, c, at(3 + nshr)

  at = order(:3 + nshr); spare = 0; old_state = real(transpose(state))
  whole(:, 1) = real((points%stored + points%lost) / density); lost(:, 1) = real(points%lost / density)
  do p = 1, n
    U0(p, :) = real(voigt(old(p)%U, at) * halved(at)); U1(p, :) = real(voigt(now(p)%U, at) * halved(at))
  end do
  if (increment == 1) then
    do c = 1, size(at)
      strain = 0; strain(:, c) = 1e-6 * halved(c); old_stress = 0
      call update(0.)
      old_state = new_state
      do p = 1, n
        points(p)%moduli(at, at(c)) = stress(p, :) / 1e-6
      end do
    end do
  end if
  do p = 1, n
    strain(p, :) = real(voigt(now(p)%strain, at) * halved(at)); old_stress(p, :) = real(points(p)%stress(at))
  end do
  call update(real(time + dt))
  state = transpose(new_state)
  do p = 1, n
    points(p)%stress(at) = stress(p, :)
  end do
  points%thickening = strain(:, 3)
  points%lost = lost(:, 2) * density; points%stored = (whole(:, 2) - lost(:, 2)) * density
contains
  subroutine update(clock)
    real :: clock, rho(n)
    ! The density is the current one.
    do p = 1, n
      associate (U => now(p)%U)
        rho(p) = real(density / (U(1, 1) * (U(2, 2) * U(3, 3) - U(2, 3)**2) - U(1, 2) * (U(1, 2) * U(3, 3) &
                      - U(2, 3) * U(1, 3)) + U(1, 3) * (U(1, 2) * U(2, 3) - U(2, 2) * U(1, 3))))
      end associate
    end do
    call vumat(n, ndi, nshr, nstatv, 0, size(constants), 0, clock, clock, real(dt), name, spare, spare, &
               real(constants), rho, strain, spare, spread(real(old_temperature), 1, n), U0, spare, spare, &
               old_stress, old_state, whole(:, 1), lost(:, 1), spread(real(temperature), 1, n), U1, spare, &
               spare, stress, new_state, whole(:, 2), lost(:, 2))
  end subroutine
end subroutine
