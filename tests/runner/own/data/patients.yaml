_target_: toys.Patients
side: 8
n_test: 3
subject: 7654321
