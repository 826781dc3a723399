! {{ mark }}
! LS-DYNA's umat41 and utan41, over umat.c. Reals and integers are of the build's default kinds.
{% include "core/duhem.f90" %}

! The constants are the material's number, its six axes, and two moduli. The history has the state,
! the 36 moduli that utan41 asks for later, and F by columns.
subroutine umat41(cm, eps, sig, epsp, hsv, dt1, capa, etype, tt, temper, failel, crv, nnpcrv, cma, &
                  qmat, elsiz, idele, reject)
  use duhem_interface
  implicit none
  real :: cm(*), eps(*), sig(*), epsp, hsv(*), dt1, capa, tt, temper, crv(*), cma(*), qmat(*), elsiz
  character(5) :: etype
  integer :: nnpcrv(*), idele
  logical :: failel, reject
  integer, parameter :: places(6) = [1, 2, 3, 4, 6, 5]
  type(duhem_request) :: request
  type(duhem_point) :: point(1)
  real(c_double), target :: state(duhem_most_states)
  real(c_double) :: F(3, 3), moduli(6, 6), shear
  integer :: n, status
  logical :: shell

  shell = etype == 'shell'
  if (.not. shell .and. etype /= 'solid') error stop 'duhem: use solid or shell elements.'
  request = duhem_card(real(cm(1), c_double), real(cm(2:7), c_double), shell, real(dt1, c_double))
  n = duhem_states(request%material + 1)
  F = reshape(hsv(n + 37:n + 45), [3, 3])
  if (all(F == 0)) then
    if (any(eps(1:2) /= 0)) error stop 'duhem: there is no deformation gradient. Use the card, with IHYPER = 1.'
    F = reshape([1, 0, 0, 0, 1, 0, 0, 0, 1], [3, 3])
  end if
  state(:n) = hsv(:n)
  point(1)%strain = reshape(transpose(F), [9])
  point(1)%temperature = duhem_zero + temper
  point(1)%start_temperature = 0
  point(1)%state = c_loc(state)
  point(1)%new_state = c_loc(state)

  status = duhem_update_points(request, 1_c_int, point)
  if (status > duhem_failed) call duhem_stop(int(status, c_int), int(idele, c_int))
  if (status == duhem_failed) call duhem_spoil(request, point(1))
  if (status /= 0) reject = .true.
  moduli = transpose(point(1)%result%jaumann(places, places))
  if (shell) then
    shear = capa * duhem_transverse_shear(request%material)
    sig(1:4) = real(point(1)%result%cauchy(1:4))
    sig(5:6) = real(sig(5:6) + shear * eps(5:6))
    eps(3) = real(point(1)%thickening)
    moduli(3, :) = 0
    moduli(:, 3) = 0
    moduli(5:6, :) = 0
    moduli(:, 5:6) = 0
    moduli(5, 5) = shear
    moduli(6, 6) = shear
    ! LS-DYNA condenses a shell's moduli itself, and this makes that change nothing.
    moduli(3, 3) = moduli(1, 1)
  else
    sig(1:6) = real(point(1)%result%cauchy(places))
  end if
  hsv(:n + 36) = real([state(:n), reshape(moduli, [36])])
end subroutine

subroutine utan41(cm, eps, sig, epsp, hsv, dt1, unsym, capa, etype, tt, temper, es, crv, nnpcrv, &
                  failel, cma, qmat)
  use duhem_interface
  implicit none
  real :: cm(*), eps(*), sig(*), epsp, hsv(*), dt1, capa, tt, temper, es(6, 6), crv(*), cma(*), qmat(*)
  character(5) :: etype
  integer :: nnpcrv(*), n
  logical :: unsym, failel

  n = duhem_states(nint(cm(1)))
  es = reshape(hsv(n + 1:n + 36), [6, 6])
  ! Before the first step there are none, and the card's moduli stand in.
  if (all(es == 0)) then
    es(1:3, 1:3) = cm(8) - 2 * cm(9) / 3
    do n = 1, 6
      es(n, n) = es(n, n) + merge(2, 1, n < 4) * cm(9)
    end do
  end if
  unsym = maxval(abs(es - transpose(es))) > 1e-5 * maxval(abs(es))
end subroutine
