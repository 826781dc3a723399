! Reads steps.bin, has one host's `step` take each, and writes results.bin. host_support.py has both
! formats. Results are in the order 11, 22, 33, 12, 13, 23, whatever the host's own.
module job
  implicit none
  type :: motion
    ! The strain is the step's, without any thermal one, and the spin is DROT.
    double precision :: F(3, 3), U(3, 3), strain(3, 3), spin(3, 3)
  end type
  type :: point
    double precision :: cut = 0, stored = 0, lost = 0, thickening = 0, wave = 0
    double precision :: stress(6) = 0, moduli(6, 6) = 0, strain(3, 3) = 0
  end type
  character(80) :: name
  integer :: ndi, nshr, nstatv, nlgeom, n, increment
  double precision :: time = 0, dt, old_temperature, temperature
  double precision, parameter :: density = 2
  double precision, allocatable :: constants(:), state(:, :)
  type(motion), allocatable :: old(:), now(:)
  type(point), allocatable :: points(:)
contains
  ! These components of a strain, with engineering shears.
  function voigt(e, places)
    double precision :: e(3, 3), full(6)
    integer :: places(:)
    double precision :: voigt(size(places))
    full = [e(1, 1), e(2, 2), e(3, 3), 2 * e(1, 2), 2 * e(1, 3), 2 * e(2, 3)]
    voigt = full(places)
  end function
end module

program driver
  use job
  implicit none
  double precision :: header(8), commit, eye(3, 3)
  double precision, allocatable :: kept_state(:, :)
  type(point), allocatable :: kept(:)
  integer :: p, source, sink

  call get_command_argument(1, name)
  open (newunit=source, file='steps.bin', access='stream', action='read')
  open (newunit=sink, file='results.bin', access='stream', status='replace')
  read (source) header
  n = nint(header(2)); ndi = nint(header(3)); nshr = nint(header(4))
  nstatv = nint(header(5)); nlgeom = nint(header(6)); old_temperature = header(7)
  allocate (constants(nint(header(8))), now(n), kept(n))
  allocate (kept_state(nstatv, n), source=0d0)
  read (source) constants
  eye = reshape([1, 0, 0, 0, 1, 0, 0, 0, 1], [3, 3])
  old = [(motion(eye, eye, 0 * eye, eye), p=1, n)]
  do increment = 1, nint(header(1))
    read (source) dt, commit, temperature, now
    points = kept; state = kept_state; points%cut = 1d36
    call step
    write (sink) (points(p), state(:, p), p=1, n)
    if (commit > 0) then
      do p = 1, n
        points(p)%strain = points(p)%strain + now(p)%strain
      end do
      kept = points; kept_state = state; old = now; time = time + dt; old_temperature = temperature
    end if
  end do
end program
