# first column: time
# 2 column: 1th component of the strain (EXX)
# 3 column: 2th component of the strain (EYY)
# 4 column: 3th component of the strain (EZZ)
# 5 column: 4th component of the strain (EXY)
# 6 column: 5th component of the strain (EXZ)
# 7 column: 6th component of the strain (EYZ)
# 8 column: 1th component of the stress (SXX)
# 9 column: 2th component of the stress (SYY)
# 10 column: 3th component of the stress (SZZ)
# 11 column: 4th component of the stress (SXY)
# 12 column: 5th component of the stress (SXZ)
# 13 column: 6th component of the stress (SYZ)
# 14 column: stored energy
# 15 column: disspated energy
0 0 0 0 0 0 0 0 0 0 0 0 0 0 0
0.25 0.00025 -7.14286e-05 -7.14286e-05 0.0005 0 0 0.0192857 2.38524e-18 7.58942e-19 0.03 0 0 0 0
0.5 0.0005 -0.000142857 -0.000142857 0.001 0 0 0.0385714 3.14419e-18 1.51788e-18 0.06 0 0 0 0
0.75 0.00075 -0.000214286 -0.000214286 0.0015 0 0 0.0578571 2.1684e-18 2.1684e-18 0.09 0 0 0 0
1 0.001 -0.000285714 -0.000285714 0.002 0 0 0.0771429 -3.90313e-18 -3.90313e-18 0.12 0 0 0 0
