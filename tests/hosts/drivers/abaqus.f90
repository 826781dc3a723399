! Calls UMAT as Abaqus/Standard does, on as many threads as it is given.
subroutine step
  use job
  implicit none
  integer :: p, i, at(ndi + nshr)
  double precision :: stress(ndi + nshr), ddsdde(ndi + nshr, ndi + nshr), spare(6)

  at = [(i, i=1, ndi), (i, i=4, 3 + nshr)]
  !$omp parallel do schedule(dynamic) private(stress, ddsdde, spare)
  do p = 1, n
    stress = points(p)%stress(at); spare = 0
    call umat(stress, state(1, p), ddsdde, points(p)%stored, points(p)%lost, spare(1), points(p)%wave, &
              spare, spare, spare(1), voigt(points(p)%strain, at), voigt(now(p)%strain, at), &
              [time, time], dt, old_temperature, temperature - old_temperature, spare, spare, name, &
              ndi, nshr, ndi + nshr, nstatv, constants, size(constants), spare, now(p)%spin, &
              points(p)%cut, 1d0, old(p)%F, now(p)%F, p, 1, 1, 1, [1, 1, nlgeom, 0], increment)
    points(p)%stress(at) = stress; points(p)%moduli(at, at) = ddsdde
  end do
end subroutine
