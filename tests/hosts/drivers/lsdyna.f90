! Calls umat41 and then utan41, as LS-DYNA does with IHYPER = 1, in the default kind of real.
subroutine step
  use job
  implicit none
  integer, parameter :: order(6) = [1, 2, 3, 4, 6, 5]
  real :: eps(6), sig(6), hsv(nstatv + 9), es(6, 6), spare(9)
  character(5) :: etype
  logical :: failel, reject, unsym
  integer :: p

  etype = merge('shell', 'solid', ndi == 2)
  do p = 1, n
    eps = real(voigt(now(p)%strain, order)); sig = real(points(p)%stress(order))
    hsv = real([state(:, p), reshape(now(p)%F, [9])]); spare = 0; failel = .false.; reject = .false.
    call umat41(real(constants), eps, sig, spare(1), hsv, real(dt), 5. / 6, etype, real(time), &
                real(temperature), failel, spare, [0], spare, spare, 1., p, reject)
    call utan41(real(constants), eps, sig, spare(1), hsv, real(dt), unsym, 5. / 6, etype, real(time), &
                real(temperature), es, spare, [0], failel, spare, spare)
    state(:, p) = hsv(:nstatv); points(p)%thickening = eps(3)
    points(p)%stress(order) = sig; points(p)%moduli(order, order) = es
    if (reject) points(p)%cut = 0.25
  end do
end subroutine
