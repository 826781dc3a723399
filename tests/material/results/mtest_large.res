# first column: time
# 2 column: 1th component of the deformation gradient (FXX)
# 3 column: 2th component of the deformation gradient (FYY)
# 4 column: 3th component of the deformation gradient (FZZ)
# 5 column: 4th component of the deformation gradient (FXY)
# 6 column: 5th component of the deformation gradient (FYX)
# 7 column: 6th component of the deformation gradient (FXZ)
# 8 column: 7th component of the deformation gradient (FZX)
# 9 column: 8th component of the deformation gradient (FYZ)
# 10 column: 9th component of the deformation gradient (FZY)
# 11 column: 1th component of the Cauchy stress (SXX)
# 12 column: 2th component of the Cauchy stress (SYY)
# 13 column: 3th component of the Cauchy stress (SZZ)
# 14 column: 4th component of the Cauchy stress (SXY)
# 15 column: 5th component of the Cauchy stress (SXZ)
# 16 column: 6th component of the Cauchy stress (SYZ)
# 17 column: stored energy
# 18 column: disspated energy
0 1 1 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0
0.25 1.025 0.991506 0.992603 0.05 3.23117e-27 0 0.0125 1.61559e-27 0 2.1933 -5.88647e-15 -6.82217e-15 2.19056 0.567397 0.0267141 0 0
0.5 1.05 0.980264 0.984674 0.1 1.61559e-27 -6.46235e-27 0.025 -1.61559e-27 0 4.96721 1.9605e-15 3.60353e-16 4.52411 1.2217 0.107717 0 0
0.75 1.075 0.96619 0.976173 0.15 0 -6.46235e-27 0.0375 1.61559e-27 0 8.41185 3.83326e-16 3.26605e-15 7.00825 1.98446 0.244474 0 0
1 1.1 0.949169 0.967055 0.2 0 1.29247e-26 0.05 -1.61559e-27 0 12.6398 4.63118e-15 1.66744e-15 9.65179 2.88137 0.438718 0 0
