! Calls USERMAT as Ansys does. The name is the material's number.
subroutine step
  use job
  implicit none
  integer, parameter :: order(6) = [1, 2, 3, 4, 6, 5]
  integer :: p, number, keycut, at(ndi + nshr)
  double precision :: stress(ndi + nshr), moduli(ndi + nshr, ndi + nshr), spare(6), shear(2), factor

  read (name, *) number
  at = [order(:ndi), order(4:3 + nshr)]
  do p = 1, n
    stress = points(p)%stress(at); spare = 0; keycut = 0
    call usermat(number, p, 1, 1, 1, 1, increment, keycut, ndi, nshr, ndi + nshr, nstatv, size(constants), &
                 time, dt, old_temperature, temperature - old_temperature, stress, state(1, p), moduli, &
                 points(p)%stored, points(p)%lost, spare(1), voigt(points(p)%strain, at), &
                 voigt(now(p)%strain, at), spare, constants, spare, spare(1), old(p)%F, now(p)%F, shear, &
                 points(p)%thickening, factor, spare, 0, spare(1), spare(1), spare(1), spare(1), spare(1))
    points(p)%stress(at) = stress; points(p)%moduli(at, at) = moduli
    if (ndi == 2) points(p)%moduli(5, 5) = shear(1)
    if (keycut == 1) points(p)%cut = factor
  end do
end subroutine
